from base64 import b64decode
from hashlib import sha256

import pymerkle
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from hypothesis import given, settings
from hypothesis import strategies as st

from reach_admin.audit.proof import merkle, notes
from reach_admin.audit.proof.removals import Positions
from reach_admin.errors import Invalid

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
DATA = [b"entry %d" % number for number in range(70)]
LEAVES = [merkle.leaf_hash(one) for one in DATA]
SIGNER, STRANGER = notes.Signer("example.com/log", b"1" * 32), notes.Signer("example.com/log", b"2" * 32)
HEAD = notes.Checkpoint("example.com/log", 70, b"r" * 32)
NOTE = notes.sign(HEAD.text(), [SIGNER])
pairs = st.integers(1, 70).flatmap(lambda size: st.tuples(st.integers(0, size - 1), st.just(size)))


def root(start, end):
    edge = merkle.Edge()
    edge.extend(LEAVES[start:end])
    return edge.root()


def spoilt(proof):
    yield [*proof, LEAVES[0]]
    for index in range(len(proof)):
        yield proof[:index] + proof[index + 1 :]
        yield [*proof[:index], sha256(proof[index]).digest(), *proof[index + 1 :]]


def test_roots_and_paths_agree_with_an_independent_implementation():
    theirs, ours = pymerkle.InmemoryTree(algorithm="sha256"), merkle.Edge()
    assert ours.root() == theirs.get_root()
    for size, data in enumerate(DATA, 1):
        theirs.append_entry(data)
        ours = merkle.Edge(ours.size, ours.packed())
        ours.extend([merkle.leaf_hash(data)])
        assert ours.root() == theirs.get_root()
        for position in range(0, size, 3):
            # Their path has the leaf itself as one of its first two hashes.
            path = [one for one in theirs.prove_inclusion(position + 1).path if one != LEAVES[position]]
            assert [root(*span) for span in merkle.inclusion_spans(position, size)] == path


@quick
@given(pairs)
def test_an_inclusion_proof_holds_for_its_own_leaf_alone(pair):
    position, size = pair
    leaf, top = LEAVES[position], root(0, size)
    proof = [root(*span) for span in merkle.inclusion_spans(position, size)]
    assert merkle.is_included(leaf, position, size, proof, top)
    assert not any(merkle.is_included(leaf, position, size, one, top) for one in spoilt(proof))
    elsewhere = set(range(-1, size + 1)) - {position}
    assert not any(merkle.is_included(leaf, other, size, proof, top) for other in elsewhere)


@quick
@given(pairs)
def test_a_consistency_proof_holds_for_its_own_trees_alone(pair):
    old, size = pair[0] + 1, pair[1]
    before, after = root(0, old), root(0, size)
    proof = [root(*span) for span in merkle.consistency_spans(old, size)]
    assert merkle.is_consistent(old, before, size, after, proof)
    assert not any(merkle.is_consistent(old, before, size, after, one) for one in spoilt(proof))
    assert not merkle.is_consistent(old, b"x" * 32, size, after, proof)
    assert not merkle.is_consistent(old, before, size, b"x" * 32, proof)
    assert not merkle.is_consistent(size + 1, after, size, after, [])
    assert merkle.is_consistent(0, root(0, 0), size, after, [])


def test_a_checkpoint_is_a_signed_note_that_others_can_read():
    name, key_id, key = str(SIGNER.public).split("+", 2)
    text, line = NOTE.split("\n\n")
    dash, signer, signature = line.split()
    assert (dash, signer, text.split()[:2]) == ("—", name, [name, "70"])
    assert (
        b64decode(signature)[:4].hex()
        == key_id
        == sha256(f"{name}\n".encode() + b64decode(key)).hexdigest()[:8]
    )
    Ed25519PublicKey.from_public_bytes(b64decode(key)[1:]).verify(
        b64decode(signature)[4:], f"{text}\n".encode()
    )
    cosigned = notes.sign(HEAD.text(), [STRANGER] * 20 + [SIGNER])
    assert notes.Checkpoint.verified(cosigned, [notes.PublicKey.parse(str(SIGNER.public))]) == HEAD


@pytest.mark.parametrize(
    "note",
    [
        NOTE.replace("\n70\n", "\n71\n"),
        NOTE + SIGNER.signature_line("other\n"),
        NOTE.rstrip(),
        HEAD.text() + "\n",
        notes.sign(HEAD.text(), [STRANGER]),
        notes.sign(HEAD.text().replace("\n70\n", "\n070\n"), [SIGNER]),
        notes.sign(HEAD.text() + "a\tb\n", [SIGNER]),
        notes.sign("two\nlines\n", [SIGNER]),
    ],
)
def test_a_note_that_is_wrong_in_any_way_is_refused(note):
    with pytest.raises(Invalid):
        notes.Checkpoint.verified(note, [SIGNER.public])


@quick
@given(st.integers(0, len(NOTE) - 1), st.characters(codec="utf-8"))
def test_no_changed_character_makes_a_note_say_something_else(index, character):
    try:
        read = notes.Checkpoint.verified(NOTE[:index] + character + NOTE[index + 1 :], [SIGNER.public])
    except Invalid:
        return
    assert read == HEAD


@quick
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 6))), st.integers(0, 30), st.integers(1, 6))
def test_positions_behave_as_a_set(added, start, length):
    positions = Positions((first, first + count) for first, count in added)
    plain = {one for first, count in added for one in range(first, first + count)}
    asked = set(range(start, start + length))
    assert {one for one in range(40) if one in positions} == plain
    assert (len(positions), positions.ranges()) == (len(plain), Positions.of(plain).ranges())
    assert positions.covers(start, start + length) == (asked <= plain)
