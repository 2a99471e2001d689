"""Runs inside schemathesis: pins addresses, and swaps in real ids so that requests get past the 404s."""

import json
import os
import random
from collections import Counter
from pathlib import Path

import schemathesis

from tests.fuzz.pinning import pinned
from tests.fuzz.world import World

FOLDER = Path(os.environ["FUZZ_FOLDER"])
world = World(**json.loads((FOLDER / "world.json").read_text()))
chance = random.Random(world.seed)
sent = Counter()


@schemathesis.hook
def before_call(context, case, kwargs):
    name = case.operation.definition.raw["operationId"]
    sent[name] += 1
    if case.path_parameters and (sent[name] == 1 or chance.random() < 0.8):
        case.path_parameters = world.real_path(name, case.operation.path, case.path_parameters, chance)
    elif case.path_parameters:
        case.path_parameters = world.sparing_ourselves(case.path_parameters)
    if isinstance(case.body, dict) and chance.random() < 0.7:
        case.body = world.real_body(name, case.path_parameters, case.body, chance)
    case.body = pinned(case.body, world.mock)
    if case.query and chance.random() < 0.5:
        case.query = world.real_query(name, case.query)
    headers = world.credential(name, case.operation.path, case.body, chance, wrong=sent[name] % 10 == 2)
    case.headers.update(headers)
    if "wait" in (case.query or {}):
        case.query["wait"] = _brief(case.query["wait"])
    for body in (case.body, isinstance(case.body, dict) and case.body.get("call")):
        if isinstance(body, dict) and "wait" in body:
            body["wait"] = _brief(body["wait"])


def _brief(wait):
    try:
        return 0.01 if 0 < float(wait) <= 60 else wait
    except TypeError, ValueError, OverflowError:
        return [_brief(one) for one in wait] if isinstance(wait, list) else wait


@schemathesis.hook
def after_call(context, case, response):
    name = case.operation.definition.raw["operationId"]
    with (FOLDER / "answers").open("a") as answers:
        print(name, response.status_code, file=answers)
    if response.status_code < 300:
        world.recover(name)
