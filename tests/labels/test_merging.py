"""Two people, two tabs, reruns, renames and failed writes, against a plain model of the store."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from farfield import FarfieldError
from farfield.datasets.inputs import open_inputs
from farfield.labels.label import Change
from farfield.labels.matching import Matcher
from farfield.labels.merging import Labeling
from farfield.labels.store import LabelStore
from farfield.tasks.single_label import SingleLabel

SAMPLES, FIXED = 3, ["007", "=a", 'b,"c"']
ROWS, PEOPLE = st.integers(0, SAMPLES - 1), st.sampled_from(["tab", "other tab", "colleague"])


def store_in(folder, samples=SAMPLES):
    target = open_inputs(np.arange(2.0 * samples).reshape(-1, 2))
    return LabelStore(Path(folder), Labeling(Matcher(target), SingleLabel(), FIXED))


@dataclass
class Page:
    """What one page has seen, and the drafts that it has not sent."""

    revision: int = 0
    bases: dict = field(default_factory=dict)
    drafts: dict = field(default_factory=dict)
    # The plain model's side: each sample's class and decision as this page saw them.
    seen: dict = field(default_factory=dict)
    own_class: str = "moth 0"


class Labelers(RuleBasedStateMachine):
    """In the plain model each sample has a class, and a count of the decisions about it."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.store, self.ids = store_in(self.folder.name), count()
        self.pages = {name: Page() for name in ("tab", "other tab", "colleague")}
        self.names, self.decisions = [""] * SAMPLES, [0] * SAMPLES
        self.rivals = [set() for _ in range(SAMPLES)]
        self.own_class, self.sent, self.bytes = "moth 0", [], b""

    def teardown(self):
        self.folder.cleanup()

    def today(self, name):
        return self.own_class if name.startswith("moth") else name

    @rule(who=PEOPLE)
    def reload(self, who):
        state, page = self.store.read(), self.pages[who]
        page.revision, page.own_class = len(state.history.records), self.own_class
        for row in set(range(SAMPLES)) - page.drafts.keys():
            page.bases[row] = state.base_of(row)
            page.seen[row] = self.names[row], self.decisions[row]

    @rule(who=PEOPLE, row=ROWS, name=st.sampled_from(["", "own", *FIXED]))
    def label(self, who, row, name):
        page, name = self.pages[who], self.pages[who].own_class if name == "own" else name
        base, key = page.bases.get(row, ()), f"c{next(self.ids)}"
        page.drafts[row] = Change(
            name, row=row, base=base, revision=page.revision, id=key, is_new_class=True
        )
        page.bases[row] = (*base, key)

    @rule(who=PEOPLE)
    def send(self, who):
        page = self.pages[who]
        with self.store.editing() as state:
            state.merge(page.drafts.values())
        for row, change in page.drafts.items():
            (was, decision), name = page.seen.get(row, ("", 0)), self.today(change.name)
            is_behind = decision != self.decisions[row] and (decision or self.names[row])
            if not is_behind or not (was or self.names[row]):
                self.decide(row, name, is_behind)
            elif name not in (self.names[row], self.today(was)):
                self.rivals[row].add(name)
        self.sent += page.drafts.values()
        page.drafts = {}
        self.reload(who)

    def decide(self, row, name, is_behind=False):
        is_news = name != self.names[row] or (self.rivals[row] and not is_behind)
        if is_news or not self.decisions[row]:
            self.names[row], self.rivals[row] = name, set()
            self.decisions[row] += 1

    @rule(who=PEOPLE)
    def fail_to_write(self, who):
        if self.pages[who].drafts:
            full = patch.object(os, "fsync", side_effect=OSError(28, "No space left on device"))
            with (
                full,
                pytest.raises(FarfieldError, match="free some"),
                self.store.editing() as state,
            ):
                state.merge(self.pages[who].drafts.values())

    @precondition(lambda self: self.sent)
    @rule(data=st.data())
    def send_an_old_change_again(self, data):
        with self.store.editing() as state:
            state.merge([data.draw(st.sampled_from(self.sent))])

    @rule()
    def rerun(self):
        with self.store.editing() as state:
            state.follow_files()
        self.store.write_tables(self.store.read(), self.store.folder)

    @rule()
    def rename(self):
        old, self.own_class = self.own_class, f"moth {next(self.ids) + 1}"
        with self.store.editing() as state:
            state.rename(old, self.own_class)
        self.names = list(map(self.today, self.names))
        self.rivals = [set(map(self.today, each)) for each in self.rivals]

    @invariant()
    def the_store_agrees_with_the_plain_model(self):
        state = self.store.read()
        found = {row: label.name for row, label in state.labels.items()}
        assert found == {row: name for row, name in enumerate(self.names) if name}
        rivals = {(row, name) for row, names in enumerate(self.rivals) for name in names}
        assert {(each.row, each.name) for each in state.conflicts} == rivals

    @invariant()
    def the_history_only_grows(self):
        now = self.store.history.read_bytes() if self.store.history.exists() else b""
        assert now.startswith(self.bytes)
        self.bytes = now


TestLabelers = Labelers.TestCase
TestLabelers.settings = settings(max_examples=40, stateful_step_count=30, phases=[Phase.generate])


def test_many_writers_lose_nothing(tmp_path):
    def write(row):
        with store_in(tmp_path, 40).editing() as state:
            state.merge([Change("007", row=row)])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(40)))
    assert sorted(store_in(tmp_path, 40).read().labels) == list(range(40))
