"""The intermediate representation (IR) that serving and training both compile Paddle's graphs to.

Paddle's ops -> lowering, ops/ -> nodes -> cutting -> passes/ -> text -> the C++ runtime
"""
