"""Restates a model of either IR so that no op changes a tensor, and each value is written once.

In Paddle, a branch or a loop may write to any variable around it. Here it has results instead:

    results = if(condition, captured, [the first branch's values], [the second's])
    results = while(condition, captured, [first values], [arguments], next condition, [next values])

``captured`` is what its blocks read from outside. The program itself is left as it is.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .graph import Graph, Node, Value

Scope = collections.ChainMap[Any, Value]  # what each variable holds

_EFFECTS = ("py_func", "print", "assert")  # these matter even if nothing reads their results


def functional(graph: Graph, outputs: Sequence[Value]) -> tuple[list[Node], list[Value]]:
    """The ops that the outputs need, each after those in its blocks, and the outputs' new values.

    A list of tensors has the dtype "list". Inputs keep their values.
    """
    restating, scope = _Restating(graph), Scope()
    nodes = restating.sources(scope) + restating.block(graph.blocks[0], scope)
    results = [restating.read(y, scope) for y in outputs]
    nodes = restating.unset + nodes
    return list(_flattened(_pruned(nodes, _live_values(nodes, results)))), results


def _renewed(x: Value) -> Value:
    return Value((), "list", x.handle) if x.shape is None else dataclasses.replace(x)


class _Restating:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.unset: list[Node] = []  # stand-ins for variables that are read before any write
        self._aliases: dict[Any, Any] = {}  # an in-place op's output is its input's variable
        self._parameters = set[Any]()
        # What a branch or a loop hands on may be the very tensor that it was given.
        self._may_share: dict[Any, list[Any]] = {}

    def _variable(self, x: Value) -> Any:
        return self._aliases.get(x.variable, x.variable)

    def read(self, item: Any, scope: Scope) -> Any:
        if not isinstance(item, Value):
            return [self.read(x, scope) for x in item] if isinstance(item, list) else item
        return self._held(self._variable(item), item, scope)

    def _held(self, variable: Any, like: Value, scope: Scope) -> Value:
        if variable in scope:
            return scope[variable]
        self.unset.append(
            Node("unset", [], [y := _renewed(like)], {"rank": len(y.shape or ())}, [])
        )
        return y

    def sources(self, scope: Scope) -> list[Node]:
        nodes = {
            y.variable: (node, y)
            for node in self._graph.nodes
            if (node.is_feed or node.type == "parameter") and (y := node.outputs[0])
        }
        scope.update({variable: y for variable, (_, y) in nodes.items()})
        self._parameters = {key for key, (node, _) in nodes.items() if not node.is_feed}
        return [node for node, _ in nodes.values()]

    def block(self, nodes: Iterable[Node], scope: Scope) -> list[Node]:
        restated = []
        for node in nodes:
            if node.is_feed or node.type in ("parameter", "fetch", "yield"):
                continue
            bodies, kind = self._graph.bodies_of(node), node.type.removeprefix("legacy.")
            if bodies and kind == "while":
                restated += self._loop(node, bodies[0], scope)
            elif bodies and kind in ("if", "conditional_block"):
                restated.append(self._branches(node, [*bodies, []][:2], scope))
            elif kind == "select_input" and len(node.inputs) == 3:  # of two conditional blocks
                mask, otherwise, chosen = self.read(node.inputs, scope)
                results = self._written(node.outputs, scope)
                restated.append(Node("if", [mask, [], [chosen], [otherwise]], results, {}, []))
                restated[-1].blocks = [[], []]
            else:
                restated += self._plain(node, scope)
        return restated

    def _written(self, outputs: Sequence[Value | None], scope: Scope) -> list[Value | None]:
        renewed = [y and _renewed(y) for y in outputs]
        scope.update(
            {self._variable(old): new for old, new in zip(outputs, renewed) if old and new}
        )
        return renewed

    def _plain(self, node: Node, scope: Scope) -> list[Node]:
        kind, operands, handles, faults = node.type.rstrip("_"), node.inputs, node.handles, []
        target = node.outputs[0] if node.outputs else None
        if node.type.endswith("_") and target:
            changed = node.inputs[kind == "assign_out"]
            self._aliases[target.variable] = self._variable(changed)
            if self._variable(changed) not in scope.maps[0]:
                handles = []  # computing it ahead of time would change the other branch's tensor
            if kind == "assign_out":
                kind, operands = "assign", operands[:1]
            if node.overwrites:
                faults = self._spoil_sharers(self._variable(changed), node, scope)
        elif kind == "legacy.write_to_array":
            kind, operands = "array_write", [target, *operands[::-1]]
        if target and node.overwrites and self._variable(target) in self._parameters:
            kind = "write_to_a_weight"
        inputs = self.read(operands, scope)
        outputs = self._written(node.outputs, scope)
        return [*faults, Node(kind, inputs, outputs, node.attributes, handles, name=node.name)]

    def _spoil_sharers(self, variable: Any, writer: Node, scope: Scope) -> list[Node]:
        """Whether they see the write is known only at run time, so a reader stays with Paddle."""
        sharers = [variable]
        for each in sharers:
            sharers += [other for other in self._may_share.get(each, ()) if other not in sharers]
        faults = []
        for other in filter(scope.__contains__, sharers[1:]):
            scope[other] = y = _renewed(scope[other])
            faults.append(Node("write_to_a_shared_tensor", [], [y], {}, [], name=writer.name))
        return faults

    def _bind(self, targets: Sequence[Any], sources: Sequence[Value], scope: Scope) -> None:
        """Assigns all at once, as PIR's control flow does. The legacy IR has ops for that."""
        variables = list(map(self._variable, targets))
        scope.update(dict(zip(variables, self.read(list(sources), scope))))
        for variable, source in zip(variables, sources):
            self._may_share.setdefault(variable, []).append(self._variable(source))

    def _branches(self, node: Node, bodies: Sequence[list[Node]], scope: Scope) -> Node:
        condition, scopes = self.read(node.inputs[0], scope), [scope.new_child() for _ in bodies]
        blocks = [self.block(body, own) for body, own in zip(bodies, scopes)]
        for body, own in zip(bodies, scopes):
            if node.type == "if" and body:
                self._bind(node.outputs, body[-1].inputs, own)
        written = {**scopes[0].maps[0], **scopes[1].maps[0]}
        written.update({y.variable: y for y in node.outputs if node.type == "if" and y})
        given = [[self._held(key, y, own) for key, y in written.items()] for own in scopes]
        scope.update({key: _renewed(y) for key, y in written.items()})
        results: list[Any] = [scope[key] for key in written]
        return Node("if", [condition, [], *given], results, {}, [], name=node.name, blocks=blocks)

    def _loop(self, node: Node, body: list[Node], scope: Scope) -> list[Node]:
        is_explicit = node.type == "while"  # as under PIR, which names what it carries

        def iterate(own: Scope) -> tuple[list[Node], Value]:
            nodes = self.block(body, own)
            condition = self.read((body[-1] if is_explicit else node).inputs[0], own)
            self._bind(node.arguments, body[-1].inputs[1:] * is_explicit, own)
            return nodes, condition

        condition = self.read(node.inputs[0], scope)
        self._bind(node.arguments, node.inputs[1:] * is_explicit, scope)
        iterate(trial := scope.new_child())  # only to find what it writes
        carried = {**trial.maps[0], **{x.variable: x for x in node.arguments}}
        firsts = [self._held(key, y, scope) for key, y in carried.items()]
        arguments = {key: _renewed(y) for key, y in carried.items()}
        nodes, next_condition = iterate(own := scope.new_child(arguments).new_child())
        scope.update({key: _renewed(y) for key, y in carried.items()})
        results: list[Any] = [scope[key] for key in carried]
        self._bind(node.outputs * is_explicit, node.arguments, scope)

        inputs: list[Any] = [condition, [], firsts, [*arguments.values()], next_condition]
        inputs.append([own[key] for key in carried])
        starts = [Node("argument", [], [x], {"rank": len(x.shape or ())}, []) for x in inputs[3]]
        loop = Node("while", inputs, results, {}, [], name=node.name, blocks=[starts + nodes])
        return [dataclasses.replace(loop, arguments=inputs[3])]


def _within(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield from _within(itertools.chain(*node.blocks))
        yield node


def _lists_of(control: Node) -> list[list[Value]]:
    """Those that have a value for each of its results."""
    return [each for each in control.inputs[2:] if isinstance(each, list)]


def _has_an_effect(node: Node) -> bool:
    return any(word in node.type for word in _EFFECTS) or not any(node.outputs or node.blocks)


def _live_values(nodes: Sequence[Node], outputs: Sequence[Value]) -> set[Value]:
    """Exports carry many variables that nothing reads, some of them never set."""
    needs: dict[Value | None, list[Value]] = collections.defaultdict(list)
    pending = list(outputs)
    for node in _within(nodes):
        if not node.blocks:
            needs.update({y: list(node.reads()) for y in node.outputs})
            pending += node.reads() if _has_an_effect(node) else ()
            continue
        conditions = [x for x in node.inputs if isinstance(x, Value)]
        for result, *own in zip(node.outputs, *_lists_of(node)):
            needs[result] = conditions + own
        for argument, result in zip(node.arguments, node.outputs):
            needs[argument] = list(filter(None, [result]))
    live = set[Value]()
    while pending:
        if (value := pending.pop()) not in live:
            live.add(value)
            pending += needs[value]
    return live


def _pruned(nodes: Iterable[Node], live: set[Value]) -> list[Node]:
    kept = []
    for node in nodes:
        node.blocks = [_pruned(block, live) for block in node.blocks]
        is_live = [y in live for y in node.outputs]
        if node.blocks:
            lists: list[list[Any]] = [node.outputs, *_lists_of(node)]
            for values in lists:
                values[:] = itertools.compress(values, is_live)
        if any(is_live) or any(node.blocks) or (not node.blocks and _has_an_effect(node)):
            kept.append(node)
    return kept


def _flattened(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        inner = list(_flattened(itertools.chain(*node.blocks)))
        if node.blocks:
            made = {y for each in inner for y in each.outputs}
            read = (x for each in (*inner, node) for x in each.reads())
            node.inputs[1] = [x for x in dict.fromkeys(read) if x not in made]
            node.blocks = []
        yield from inner
        if node.outputs or node.type not in ("if", "while"):
            yield node
