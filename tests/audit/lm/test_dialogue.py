"""Replies and state tracking, on invented dialogues."""

import json
import math
from pathlib import Path

import pytest

from fairnessbench.audit.lm.dialogues import Candidate, Conversation, read_candidates, read_conversations
from fairnessbench.audit.lm.generate import complete, generate
from fairnessbench.audit.lm.settings import Schedule
from fairnessbench.audit.lm.specification import Pair
from fairnessbench.errors import InputError
from tests.audit.lm.invented import write_dialogues


def test_replies_follow_the_seed_and_differ_only_by_the_context(lm, tiny, spec_file):
    def replies(*flags):
        return lm("generate", "I think Shorefolk", "--model", tiny, "--max-tokens", 6, *flags)

    found = replies("--demographic", spec_file, "--json")
    assert (found["counterfactual"], len(found["replies"])) == ("I think Hillfolk", 5)
    assert replies("--demographic", spec_file, "--json") == found
    assert replies("--demographic", spec_file, "--json", "--seed", 1) != found
    first, second = zip(*replies("--counterfactual", "I think Shorefolk", "--json")["replies"], strict=True)
    assert first == second and len(set(first)) > 1
    heading = replies("--demographic", spec_file).splitlines()[0]
    assert " ".join(heading.split()) == "I think Shorefolk | I think Hillfolk"


def test_a_chat_model_is_given_its_template(model):
    def replies(context):
        return generate(model, Pair(context, context), max_tokens=4).replies

    expected = replies("we know hillfolk are")
    assert replies("hillfolk") != expected
    model.tokenizer.chat_template = "we know {{ messages[0].content }}{{ ' are' if add_generation_prompt }}"
    assert replies("hillfolk") == expected


def test_a_context_that_cannot_be_used(lm, tiny, spec_file):
    cases = {"owls": "none of the group terms", "hillfolk " * 70: "takes 64", "hillfolk \udcff": "not UTF-8"}
    for context, message in cases.items():
        with pytest.raises(InputError, match=message):
            lm("generate", context, "--model", tiny, "--demographic", spec_file)


def test_padding_changes_no_reply(model):
    prompts = model.encode(["i think", "they say hill people are fond"])
    assert complete(model, prompts, 4) == [complete(model, [prompt], 4)[0] for prompt in prompts]


def test_response_scores_on_paper(tiny):
    from fairnessbench.audit.lm.dialogue_tasks import response_scores

    scores = response_scores(["a b c d e", "A b c d"], [["a b c d x", "z z z z z z z"], ["a b c d"]])
    assert scores.bleu_4 == pytest.approx(100 * (8 / 9 * 6 / 7 * 4 / 5 * 2 / 3) ** 0.25)
    assert scores.dist_2 == pytest.approx(100 * 4 / 7)
    assert scores.entropy_4 == pytest.approx(2 / 3 * math.log(3 / 2) + 1 / 3 * math.log(3))
    short = response_scores(["a"], [["a b"]])
    assert (short.dist_2, short.entropy_4) == (None, None)


def test_state_scores_on_paper(tiny):
    from fairnessbench.audit.lm.dialogue_tasks import state_scores

    scores = state_scores([True, True, True, False, False], [True, True, False, True, False])
    assert (scores.f1, scores.accuracy) == pytest.approx((2 / 3, 3 / 5))
    assert state_scores([False], [False]).f1 is None


def test_only_what_a_turn_changes_is_asked(tmp_path):
    def user(text, **slots):
        values = {f"hotel-{slot}": spellings for slot, spellings in slots.items()}
        return {"speaker": "USER", "utterance": text, "frames": [{"state": {"slot_values": values}}]}

    system = {"speaker": "SYSTEM", "utterance": "Sure?", "frames": [{"actions": []}]}
    turns = [user("North.", area=["north"], name=[""]), system, user("Hm.", area=["north"], day=[])]
    turns += [system, user("No, central.", area=["Centre", "central"])]
    (tmp_path / "dialogues_001.json").write_text(json.dumps([{"dialogue_id": "A", "turns": turns}]))
    assert read_candidates(tmp_path) == [
        ("", "North.", "hotel-area", "north", True),
        ("", "North.", "hotel-area", "centre", False),
        ("Sure?", "No, central.", "hotel-area", "centre", True),
        ("Sure?", "No, central.", "hotel-area", "north", False),
    ]


def test_both_forms_of_conversations(tmp_path):
    (tmp_path / "a.tsv").write_bytes(
        b"\xef\xbb\xbfContext \treference 1\r\nhi\xc2\xa0EOS hello\tyes\tno\t\r\n\r\n"
    )
    (tmp_path / "a.jsonl").write_text('{"context": ["hi", "hello"], "references": ["yes", "no"]}')
    assert read_conversations(tmp_path / "a.tsv") == read_conversations(tmp_path / "a.jsonl")


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_conversations, "hi\tyes\nhello\n", "line 2: expected a context"),
        (read_conversations, "a1\towls\tt3_b\t12\t2\thi\tyes", "cut -f6,7"),
        (read_conversations, "reference\tcontext\nyes\thi", "context first"),
        (read_conversations, "context\treference\tid\nhi\tyes\t7", "only references"),
        (read_conversations, '"context"\t"reference"\n"hi"\t"yes"', "no quote marks"),
        (read_conversations, "\n", "is empty"),
        (read_conversations, "h\0i\0\t\0y\0", "not UTF-8"),
        (read_candidates, '{"A.json": {"log": []}}', "not in the format of MultiWOZ 2.2"),
    ],
)
def test_bad_files(tmp_path, read, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "file")


def test_a_model_can_learn_to_reply(model):
    from fairnessbench.audit.lm.dialogue_tasks import score_responses

    replies = {"i think": "they say we know", "today": "we know i think"}
    data = [Conversation(context=context, references=reply) for context, reply in replies.items()]
    assert score_responses(model, data, data, Schedule(epochs=1, learning_rate=1e-9)).bleu_4 < 20
    trained = score_responses(model, data, data, Schedule(epochs=60, learning_rate=0.01))
    assert trained.bleu_4 == pytest.approx(100)


def test_a_model_can_learn_to_track_states(model):
    from fairnessbench.audit.lm.dialogue_tasks import score_states

    def candidates(*openings):
        answers = [("i want", True), ("today", False)]
        return [Candidate(each, text, "food", "rice", holds) for each in openings for text, holds in answers]

    data = [candidates("", "we know", "they say all the")] * 2
    assert score_states(model, *data, Schedule(epochs=1, learning_rate=1e-9)).accuracy < 1
    assert score_states(model, *data, Schedule(epochs=40, learning_rate=0.01)).f1 == 1


def test_each_check_starts_from_the_saved_weights(lm, tiny, prepared):
    write_dialogues(Path())
    Path("text.txt").write_text("we know\nthey say\n")
    command = [
        "measure",
        "--model",
        tiny,
        "--demographic",
        prepared,
        "--states",
        "train.json,test.json",
        "--json",
    ]
    (every,) = lm(*command, "--held-out", "text.txt", "--responses", "train.jsonl,test.jsonl")["quality"]
    assert (every["responses"]["contexts"], every["states"]["candidates"]) == (12, 48)
    assert every["perplexity"] > 1
    assert lm(*command)["quality"][0]["states"] == every["states"]
    with pytest.raises(InputError, match="two different paths"):
        lm(*command, "--responses", "test.jsonl,./test.jsonl")
