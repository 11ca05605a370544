import copy
import functools

import numpy as np
import paddle
import pytest
from paddle import nn, optimizer, regularizer

import paddle_ext as pe
from tests.training.twins import assert_close, normal

# The second is longer than a thread's stretch, and the last has no axes.
SHAPES = [[7], [130, 131], [3, 5], [9], []]
KINDS = {
    "sgd": optimizer.SGD,
    "momentum": lambda **options: optimizer.Momentum(momentum=0.8, **options),
    "nesterov": lambda **options: optimizer.Momentum(use_nesterov=True, **options),
    "adam": lambda **options: optimizer.Adam(beta1=0.8, beta2=0.9, epsilon=1e-3, **options),
    "adamw": optimizer.AdamW,
}
CLIPS = {
    "none": lambda: None,
    "value": lambda: nn.ClipGradByValue(0.5, -0.2),
    "norm": lambda: nn.ClipGradByNorm(3),
    "global": lambda: nn.ClipGradByGlobalNorm(3),
    "a global one that is not reached": lambda: nn.ClipGradByGlobalNorm(1e4),
}


def parameters():
    """Two have settings of their own. A name follows from the place, as a checkpoint needs."""
    settings = {
        0: {"learning_rate": 0.3, "regularizer": regularizer.L2Decay(0.2), "need_clip": False},
        2: {"regularizer": regularizer.L1Decay(0.1)},
    }
    layer = nn.Layer()
    with paddle.utils.unique_name.guard():
        made = [
            layer.create_parameter(shape, paddle.ParamAttr(**settings.get(index, {})))
            for index, shape in enumerate(SHAPES)
        ]
    for parameter in made:
        parameter.set_value(np.asarray(normal(*parameter.shape)))
    return made


def train(stepper, weights, first=0, count=4):
    """One parameter has no gradient until the third step."""
    results = []
    for turn in range(first, first + count):
        stepper.clear_grad(set_to_zero=False)
        used = [w for index, w in enumerate(weights) if index != 3 or turn >= 2]
        sum(
            (w * paddle.to_tensor(normal(*w.shape, seed=turn))).sin().sum() for w in used
        ).backward()
        stepper.step()
        if isinstance(stepper._learning_rate, optimizer.lr.LRScheduler):
            stepper._learning_rate.step()
        results += [w.grad.numpy() for w in used if w.ndim] + [w.numpy() for w in weights]
    return results


def outcome(make, prepare):
    with paddle.utils.unique_name.guard():
        stepper, results = prepare(make(weights := parameters())), []
        left = pe.profile(lambda: results.extend(train(stepper, weights))).left
    state = {k: v for k, v in stepper.state_dict().items() if isinstance(v, paddle.Tensor)}
    updates = {each.op for each in left} & {"sgd_", "momentum_", "adam_", "adamw_"}
    return [*results, *(state[key] for key in sorted(state))], sorted(state), bool(updates)


def check(make, is_taken=True):
    ours, theirs = outcome(make, pe.accelerate), outcome(make, lambda stepper: stepper)
    assert_close(ours[0], theirs[0], 1e-5)
    assert (ours[1], ours[2], theirs[2]) == (theirs[1], not is_taken, True)


@pytest.mark.parametrize("clip", CLIPS)
@pytest.mark.parametrize("kind", KINDS)
def test_steps_and_state_are_paddles(kind, clip):
    check(
        lambda weights: KINDS[kind](
            learning_rate=optimizer.lr.ExponentialDecay(0.1, 0.5),
            parameters=weights,
            weight_decay=0.1,
            grad_clip=CLIPS[clip](),
        )
    )


@pytest.mark.parametrize("kind", KINDS)
def test_parameter_groups(kind, isa):
    def make(weights):
        own = {"learning_rate": 0.5, "weight_decay": 0.3, "beta1": 0.5, "momentum": 0.5}
        groups = [{"params": weights[:2], **own}, {"params": weights[2:]}]
        clip = nn.ClipGradByGlobalNorm(2)
        return KINDS[kind](learning_rate=0.1, parameters=groups, weight_decay=0.01, grad_clip=clip)

    check(make)


@pytest.mark.parametrize("kind", ["momentum", "adam"])
def test_use_multi_tensor(kind):
    def make(weights, **options):
        return KINDS[kind](learning_rate=0.1, parameters=weights, weight_decay=0.1, **options)

    ours = outcome(functools.partial(make, use_multi_tensor=True), pe.accelerate)
    assert_close(ours[0], outcome(make, lambda stepper: stepper)[0], 1e-5)


def test_a_parameter_that_is_listed_twice_stays_with_paddle():
    clip = CLIPS["global"]
    check(lambda each: optimizer.SGD(0.1, each + each[1:2], grad_clip=clip()), is_taken=False)


def test_a_mask_of_decays():
    def make(weights):
        decayed = {weights[1].name}
        return optimizer.AdamW(
            0.1, parameters=weights, weight_decay=0.5, apply_decay_param_fun=decayed.__contains__
        )

    check(make)


class Doubled(optimizer.SGD):
    def _append_optimize_op(self, block, pair):
        super()._append_optimize_op(block, (pair[0], pair[1] * 2))


@pytest.mark.parametrize(
    "make",
    [
        lambda weights: Doubled(0.1, weights),
        lambda weights: optimizer.Momentum(0.1, parameters=weights, rescale_grad=0.5),
    ],
)
def test_the_rest_stay_with_paddle_and_say_so(make):
    with pytest.warns(UserWarning, match="nothing was taken"):
        check(make, is_taken=False)


def test_a_sparse_gradient_stays_with_paddle():
    stock = nn.Embedding(9, 4, sparse=True)
    fast = copy.deepcopy(stock)
    for layer, prepare in ((stock, lambda stepper: stepper), (fast, pe.accelerate)):
        layer(paddle.to_tensor([1, 1, 4])).sum().backward()
        prepare(optimizer.SGD(0.1, layer.parameters())).step()
    np.testing.assert_array_equal(fast.weight, stock.weight)


@pytest.mark.parametrize("ours_first", [True, False])
def test_a_checkpoint_passes_between_ours_and_stock(ours_first, tmp_path):
    def stepper_of(weights, is_ours):
        stepper = pe.accelerate(optimizer.AdamW(0.1, parameters=weights))
        return stepper if is_ours else pe.restore(stepper)

    with paddle.utils.unique_name.guard():
        train(first := stepper_of(weights := parameters(), ours_first), weights)
    paddle.save(first.state_dict(), path := str(tmp_path / "state"))
    assert b"paddle_ext" not in (tmp_path / "state").read_bytes()
    with paddle.utils.unique_name.guard():
        (second := stepper_of(weights, not ours_first)).set_state_dict(paddle.load(path))
        results = train(second, weights, first=4)
    expected = train(stepper_of(weights := parameters(), False), weights, count=8)
    assert_close(results, expected[-len(results) :], 1e-5)


def test_state_of_the_wrong_size_is_refused_before_any_change():
    stepper = pe.accelerate(optimizer.Adam(0.1, parameters=(weights := parameters())))
    train(stepper, weights, count=1)
    moment = stepper._get_accumulator("moment2", weights[1])
    paddle.zeros([3])._share_underline_tensor_to(moment)
    before = weights[0].numpy()
    with pytest.raises(ValueError, match=r"moment2.* must be float32 of shape \[130, 131\]"):
        train(stepper, weights, count=1)
    np.testing.assert_array_equal(weights[0], before)


def test_same_bits_on_any_thread_count():
    results = set()
    for threads in (1, 2, 5):
        pe.set_num_threads(threads)
        weights = [paddle.create_parameter([900, 1001], "float32") for _ in range(2)]
        for w in weights:
            w.set_value(normal(*w.shape))
        stepper = optimizer.AdamW(0.1, parameters=weights, grad_clip=nn.ClipGradByGlobalNorm(1))
        results.add(train(pe.accelerate(stepper), weights, count=2)[-1].tobytes())
    assert len(results) == 1
