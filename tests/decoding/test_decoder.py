import json
import math
import pickle
import string
import unicodedata
from functools import cache
from itertools import groupby, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.decoding.word_errors import best_weights, word_errors
from tests.helpers import SENTENCES, messages, quietly

pytestmark = pytest.mark.kernels

LETTERS = ["<pad>", "<unk>", "|", *string.ascii_uppercase]
WIDE = 10**6


def train(sentences, order=2, **options):
    return tg.train(sentences, order, "witten-bell", **options)


def spoken(pieces, labels=LETTERS, noise=0.0, seed=0):
    """Logits in which each piece holds one frame, and a blank the next. The blank is label 0."""
    if isinstance(pieces, str):
        pieces = pieces.upper().replace(" ", "|")
    logits = 30 * np.eye(len(labels))[[column for piece in pieces for column in (labels.index(piece), 0)]]
    return logits + np.random.default_rng(seed).normal(0, noise, logits.shape)


def mumbled(text, place, other, lead):
    """In the letter at this place, the other letter is ahead by so much."""
    logits = spoken(text)
    logits[2 * place, LETTERS.index(other.upper())] = 30 + lead
    return logits


@pytest.fixture(scope="module")
def decoder(model):
    return tg.Decoder(model, LETTERS)


# Against a search through every path

SCHEMES = {
    "letters": ["<pad>", "|", "a", "b"],
    "sentencepiece": ["<pad>", "▁", "▁a", "b", "ab"],
    "wordpiece": ["[PAD]", "a", "ba", "##a", "##b"],
    "unspaced": ["<pad>", "山", "水"],
}


@cache
def all_readings(scheme, frames):
    """For each sequence of words, each path that spells it, with its words' first and last frames."""
    labels, readings = SCHEMES[scheme], {}
    for path in product(range(len(labels)), repeat=frames):
        runs = [(labels[column], list(run)) for column, run in groupby(range(frames), path.__getitem__) if column]
        if scheme == "unspaced":
            choices = product([True, False], repeat=len(runs))
        else:
            choices = [[name[0] != "#" if scheme == "wordpiece" else name[0] in "|▁" for name, _ in runs]]
        for starts in choices:
            words = [[]]
            for (name, run), is_start in zip(runs, starts, strict=True):
                words += [[]] * is_start
                if letters := name.lstrip("|▁#"):
                    words[-1] = [*words[-1], (letters, run)]
            timed = [("".join(text for text, _ in word), word[0][1][0], word[-1][1][-1]) for word in words if word]
            readings.setdefault(tuple(word for word, _, _ in timed), []).append((path, timed))
    return readings


def brute_force(model, scheme, logits, lm_weight, word_bonus, letter_cost):
    log_probs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    ranked = []
    for words, paths in all_readings(scheme, len(logits)).items():
        scores = log_probs[np.arange(len(logits)), [path for path, _ in paths]].sum(axis=1)
        lm_score = model.score(list(words))
        cost = letter_cost * sum(len(word) for word in words if word not in model.vocabulary)
        score = scores.max() + lm_weight * (lm_score - cost) + word_bonus * len(words)
        ranked.append((score, scores.max(), lm_score, paths[scores.argmax()][1]))
    return sorted(ranked, reverse=True)


def assert_as_brute_force(found, expected):
    assert [each.score for each in found] == pytest.approx([each[0] for each in expected[: len(found)]], abs=1e-4)
    by_words = {tuple(word for word, _, _ in each[3]): each for each in expected}  # as equal scores come in any order
    for each in found:
        *scores, words = by_words.pop(tuple(each.text.split()))
        assert [each.score, each.acoustic_score, each.lm_score] == pytest.approx(scores, abs=1e-4)
        assert list(each.words) == words


corpora = st.lists(st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=4), min_size=1, max_size=5)
weights = st.tuples(st.sampled_from([0, 0.7, 2.5]), st.sampled_from([-2, 0, 3]), st.sampled_from([0, 0.4, 5]))


@pytest.mark.parametrize("scheme", SCHEMES)
@settings(max_examples=30)
@given(corpora, st.integers(1, 3), st.sampled_from([1, 3, 4, 5]), weights, st.integers(0, 10**6))
def test_a_wide_beam_finds_the_best_paths(scheme, corpus, order, frames, weights, seed):
    if scheme == "unspaced":
        corpus = [[word.replace("a", "山").replace("b", "水") for word in line] for line in corpus]
    model, labels = train(corpus, order), SCHEMES[scheme]
    logits = np.random.default_rng(seed).normal(0, 3, (frames, len(labels)))
    decoder = tg.Decoder(model, labels, WIDE, *weights[:2], letter_cost=weights[2])
    expected = brute_force(model, scheme, logits, *weights)
    assert_as_brute_force([decoder.decode(logits)], expected)
    assert_as_brute_force(ten := decoder.nbest(logits, 10), expected)
    assert len(ten) == min(10, len(expected))


@pytest.mark.parametrize("scheme", ["letters", "sentencepiece"])
@settings(max_examples=20)
@given(corpora, corpora, weights, st.integers(0, 10**6))
def test_phrases_are_searched_as_their_mixture(scheme, corpus, phrases, weights, seed):
    model, labels = train(corpus), SCHEMES[scheme]
    mixture = tg.Mixture([model, train(phrases, 3, closed_vocab=True)], [0.8, 0.2])
    logits = np.random.default_rng(seed).normal(0, 3, (5, len(labels)))
    expected = brute_force(mixture, scheme, logits, *weights)
    decoder = tg.Decoder(model, labels, WIDE, *weights[:2], letter_cost=weights[2], phrase_weight=0.2)
    assert_as_brute_force(decoder.nbest(logits, 5, phrases=map(" ".join, phrases)), expected)
    direct = tg.Decoder(mixture, labels, WIDE, *weights[:2], letter_cost=weights[2])
    assert_as_brute_force(direct.nbest(logits, 5), expected)


# Labels


@pytest.mark.parametrize(
    ("labels", "pieces", "text"),
    [
        (["", " ", "a", "b"], "ab a", "ab a"),
        (["-", "|", "A", "B"], "AB|A", "ab a"),
        (["_", "<space>", "a", "b"], ["a", "b", "<space>", "a"], "AB A"),
        (["<s>", "<pad>", "|", "a", "b"], "abb|a", "abb a"),  # fairseq's blank is <s>
        (["<blk>", "▁th", "e", "▁c", "at", "|"], ["▁th", "e", "▁c", "at"], "the cat"),
        (["[PAD]", "[UNK]", "th", "##e", "cat"], ["th", "##e", "cat"], "the cat"),
        (["<pad>", "|", "a", "A", "b"], "Ab|ab", "Ab ab"),
        (["<pad>", "|", "a", "A", "b"], "Ab|ab", "ab ab"),
        (["<pad>", "|", *"ДАНЕТЙ"], "ДАЙ|НЕТ", "дай нет"),
        (["<pad>", "|", *"ΟΣ"], "ΣΟΣ", "σος"),
        (["<pad>", "|", *"SAE"], "ASSE", "aße"),
        (["<pad>", "|", *"İIL"], "İL|IL", "il ıl"),
        (["<pad>", "|", *"é'l"], "l'é", unicodedata.normalize("NFD", "l’é")),
        (["<pad>", "|", *"한구억"], "한국|어", "한국 어"),
        (["<pad>", *map(chr, range(0x4E00, 0x5400))], "中国人".replace("国", "华"), "中华 人"),
    ],
)
def test_labels_are_worked_out(labels, pieces, text):
    found = tg.Decoder(train([text]), labels).decode(spoken(list(pieces), labels))
    assert (found.text, found.spelling_cost) == (text, 0)


def test_labels_may_be_a_mapping_or_a_file(model, tmp_path):
    mapping = {name: column for column, name in sorted(enumerate(LETTERS), key=lambda each: each[1])}
    (tmp_path / "vocab.json").write_text(json.dumps(mapping), "utf-16")
    for labels in (mapping, tmp_path / "vocab.json", np.array(LETTERS)):
        assert tg.Decoder(model, labels).decode(spoken("the cat")).text == "the cat"


def test_the_blank_and_the_boundary_can_be_given(model):
    labels = ["/", *string.ascii_lowercase]
    logits = np.roll(spoken(list("the/cat"), ["", *labels]), -1, axis=1)
    assert tg.Decoder(model, labels, blank=27, boundary="/").decode(logits).text == "the cat"
    assert tg.Decoder(model, [*labels, "%"], blank="%", boundary="/").decode(logits).text == "the cat"
    assert tg.Decoder(model, LETTERS, boundary="").decode(spoken("thecatsat")).text == "the cat sat"


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([" ", *"thecat"], {}, "which label is the CTC blank.*blank=7"),
        (["<pad>", *"thecat"], {}, "which label marks the word boundary"),
        (["<pad>", "|", " ", *"thecat"], {}, r"whether '\|' or ' '"),
        (["<pad>", "|", *"абв"], {}, "can spell only 0 of .*'the'"),
        (["<pad>", "|"], {}, "none of the labels spells"),
        ({"<pad>": 0, "a": 2}, {}, "'a' has the column 2.*no gaps"),
        ({"eng": {"<pad>": 0}}, {}, "each language"),
        ({"<pad>", "a"}, {}, "in the order of their columns"),
        (LETTERS, {"blank": 99}, "neither a label nor a column"),
        (LETTERS, {"boundary": "/"}, "is no label"),
        (LETTERS, {"beam": 0}, "beam= must be"),
        (LETTERS, {"lm_weight": math.nan}, "lm_weight= must be"),
        (LETTERS, {"phrase_weight": 1}, "phrase_weight= must be"),
    ],
)
def test_what_is_unclear_or_wrong_is_refused(model, labels, options, message):
    with pytest.raises(tg.UsageError, match=message):
        tg.Decoder(model, labels, **options)


def test_models_that_cannot_decode(model):
    for wrong, message in [("m.arpa", "use load"), (train(SENTENCES, tokenize="chars"), "model of words")]:
        with pytest.raises(tg.UsageError, match=message):
            tg.Decoder(wrong, LETTERS)
    with pytest.raises(tg.UsageError, match="Cache changes"):
        tg.Decoder(tg.Cache(model), LETTERS)


def test_a_kenlm_file_without_spellings_is_refused(data):
    with pytest.raises(tg.UsageError, match="needs their spellings"):
        tg.Decoder(tg.load(data / "kenlm" / "published" / "deepspeech_pruned_lm.scorer"), LETTERS)


def test_labels_in_the_wrong_order_get_a_warning(model):
    with pytest.warns(tg.TallygramWarning, match="'Z', in column 28.*blank=28"):
        tg.Decoder(model, LETTERS).decode(np.roll(spoken(["<pad>"] * 40 + list("THE|CAT|SAT")), -1, axis=1))


# Models and words


@pytest.mark.parametrize(("name", "format"), [("m.arpa", None), ("m.bin", None), ("m.bin", "kenlm-trie")])
def test_every_kind_of_file_decodes_alike(model, decoder, tmp_path, name, format):
    model.save(tmp_path / name, format=format)
    logits = spoken("the dog sat on a mat", noise=9)
    other = tg.Decoder(tg.load(tmp_path / name), LETTERS)
    for phrases in ([], ["a dog sat", "zebra"]):
        found, expected = other.decode(logits, phrases=phrases), decoder.decode(logits, phrases=phrases)
        assert (found.words, found.score) == (expected.words, pytest.approx(expected.score, abs=1e-3))


def test_the_model_corrects_a_letter_and_chooses_the_case():
    decoder = tg.Decoder(train(["I may go", "in May we go"]), LETTERS)
    assert decoder.decode(mumbled("i may go", 3, "e", 1)).text == "I may go"
    assert decoder.decode(spoken("in may we zoom")).text == "in May we zoom"


def test_an_unknown_word_is_spelt_out_at_a_cost(model, decoder):
    found = decoder.decode(spoken("the catfish sat"))
    assert found.words == (("the", 0, 4), ("catfish", 8, 20), ("sat", 24, 28))
    assert (found.spelling_cost, found.lm_score) == (3.5, pytest.approx(model.score("the catfish sat")))
    assert tg.Decoder(model, LETTERS, letter_cost=100).decode(spoken("the catfish sat")).text == "the cat fish sat"
    labels = ["<pad>", *map(chr, range(0x4E00, 0x5400))]
    assert tg.Decoder(train(["人"]), labels).decode(spoken(list("人华"), labels)).text == "人 华"


def test_a_model_with_zeros_still_decodes():
    model = tg.train(SENTENCES, 2, "mle", closed_vocab=True)
    assert tg.Decoder(model, LETTERS).decode(spoken("the cat sat on the mat")).text == "the cat sat on the mat"
    with np.errstate(divide="ignore"):
        assert tg.Decoder(model, LETTERS).decode(np.log(spoken("cat zz") / 30)).text == "cat zz"


def test_phrases_last_for_one_call(decoder):
    logits = mumbled("the kat sat", 4, "c", -8)
    assert decoder.decode(logits, phrases=["The Kat sat", "", "<s>"]).text == "the kat sat"
    assert decoder.decode(logits).text == decoder.decode(logits, phrases=[" "]).text == "the cat sat"
    with pytest.warns(tg.TallygramWarning, match="cannot spell 1 .*'r2d2'"):
        decoder.decode(logits, phrases=["r2d2 cat"])
    with pytest.raises(tg.UsageError, match="list of strings"):
        decoder.decode(logits, phrases="the kat")


def test_phrases_may_outnumber_the_models_words(decoder, monkeypatch):
    monkeypatch.setattr("tallygram.adapting.mixture._MANY_WORDS", 0)
    phrases = ["".join(letters) for letters in product("xyz", repeat=4)]
    assert decoder.decode(spoken("the zyxx sat"), phrases=phrases).text == "the zyxx sat"


# Emissions


def test_logits_probabilities_and_any_type_give_the_same(decoder):
    logits = spoken("the cat sat", noise=2).round() / 4
    log_probs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    expected = decoder.decode(log_probs)
    forms = [logits.astype(kind) for kind in ("f2", ">f4", "g")] + [np.asfortranarray(logits + 50), logits.tolist()]
    for form in [*forms, memoryview(logits), np.exp(log_probs)]:
        found = decoder.decode(form)
        assert (found.words, found.score) == (expected.words, pytest.approx(expected.score, abs=1e-4))
    assert decoder.decode(logits[:0]).text == ""


@pytest.mark.parametrize("value", [0, np.finfo(np.float32).min])
@pytest.mark.parametrize("beam", [1, 7])
def test_ties_and_masks_keep_the_beam_alive(model, value, beam):
    logits = np.full((300, len(LETTERS)), value, np.float32)
    logits[np.arange(300), np.arange(300) % len(LETTERS)] = 0
    with messages():
        assert math.isfinite(tg.Decoder(model, LETTERS, beam).decode(logits).score)


def with_value(value, columns):
    logits = spoken("the")
    logits[3, columns] = value
    return logits


@pytest.mark.parametrize(
    ("emissions", "message"),
    [
        (spoken("the")[None], "looks like a batch"),
        (spoken("the")[0], r"shape \(frames, 29 labels\), not \(29,\)"),
        (spoken("the").T, "transpose"),
        (spoken("the")[:, 1:], "28 columns in the emissions, but 29 labels"),
        ([[0.0], [0.0, 1.0]], "cannot view"),
        ("emissions.npy", "must be an array"),
        (with_value(np.nan, 5), "frame 3 .* NaN"),
        (with_value(np.inf, 5), "frame 3 .* infinity"),
    ],
)
def test_bad_emissions(decoder, emissions, message):
    with pytest.raises(tg.TallygramError, match=message):
        decoder.decode(emissions)


# Streams and batches


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([1, 5, 100]), st.integers(1, 400))
def test_a_stream_is_the_same_as_one_call(model, seed, beam, size):
    decoder, logits = tg.Decoder(model, LETTERS, beam), spoken(" ".join([*SENTENCES, "zebra"] * 3), noise=8, seed=seed)
    stream = decoder.stream()
    so_far = [stream.feed(logits[start : start + size]) for start in range(0, len(logits), size)]
    assert so_far[0] == decoder.decode(logits[:size])
    assert stream.finish() == so_far[-1] == decoder.decode(logits)
    assert so_far[-1].score == pytest.approx(decoder.nbest(logits, 3)[0].score)
    assert so_far[-1].lm_score == pytest.approx(model.score(so_far[-1].text))


def test_a_long_stream_keeps_only_its_words(decoder):
    sentence, stream = "the cat sat on the zebra ", decoder.stream()
    for seed in range(400):
        found = stream.feed(spoken(sentence, noise=1, seed=seed))
    assert found.text == (400 * sentence).strip()
    assert found.words[-1] == ("zebra", 20_000 - 12, 20_000 - 4)
    links = 400 * (6 + len("zebra"))  # one for each word, and for each letter of an unknown one
    assert 0.9 * links < stream._search.settled <= links


def test_a_stream_survives_a_bad_chunk_but_not_its_end(decoder):
    stream = decoder.stream()
    stream.feed(spoken("the "))
    with pytest.raises(tg.InputError, match="NaN"):
        stream.feed(with_value(np.nan, 0))
    assert stream.feed(spoken("cat")).text == stream.finish().text == "the cat"
    with pytest.raises(tg.UsageError, match="finished"):
        stream.feed(spoken("sat"))


def test_batches_and_copies(decoder):
    utterances = [spoken(text, noise=9, seed=seed) for seed, text in enumerate(SENTENCES * 4)]
    expected = [decoder.decode(each, phrases=["a rat"]) for each in utterances]
    assert decoder.decode_batch(iter(utterances), phrases=["a rat"], threads=3) == expected
    assert pickle.loads(pickle.dumps(decoder)).decode_batch(utterances, phrases=["a rat"]) == expected
    with pytest.raises(tg.InputError, match="of utterance 1 holds NaN"):
        decoder.decode_batch([utterances[0], with_value(np.nan, 0)])
    with pytest.raises(tg.UsageError, match="for one, use decode"):
        decoder.decode_batch(utterances[0])


# Word errors and tuning


@given(st.text("abc", max_size=6), st.text("abd", max_size=6))
def test_word_errors_are_the_edit_distance(found, reference):
    @cache
    def distance(a, b):
        if not (a and b):
            return len(a + b)
        return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))

    assert word_errors(found, reference) == distance(found, reference)


def test_word_error_rate(decoder):
    assert decoder.word_error_rate(["the cat", "a"], ["THE FAT CAT SAT", ""]) == 75
    with pytest.warns(tg.TallygramWarning, match="'cat.'"):
        decoder.word_error_rate(["the cat"], ["the cat."])
    with pytest.raises(tg.UsageError, match="2 references for 1 utterance"):
        decoder.word_error_rate(["a"], ["a", "b"])


def test_the_weights_leave_the_grid():
    assert best_weights(lambda w: (w[0] - 6.25) ** 2 + (w[1] + 3.5) ** 2, (1, 1)) == (6.25, -3.5)


def test_tuning(model):
    utterances, references = [mumbled("the cat sat", 4, "k", 8), spoken("a dog")], ["the cat sat", "a dog"]
    deaf = tg.Decoder(model, LETTERS, lm_weight=0, word_bonus=0)
    tuned = deaf.tuned(utterances, references)
    assert [each.text for each in tuned.decode_batch(utterances)] == references
    assert (deaf.lm_weight, deaf.decode(utterances[0]).text) == (0, "the kat sat")


def test_real_speech_gains_from_a_model(data):
    with np.load(data / "speech" / "names.npz") as arrays:
        utterances = list(arrays.values())
    references = (data / "speech" / "names.txt").read_text().splitlines()
    listed = json.loads((data / "speech" / "contacts.json").read_text())
    model = quietly(tg.train, [template.format("someone") for template in listed["templates"]], 3)
    greedy, decoder = (tg.Decoder(model, data / "speech" / "labels.json", lm_weight=weight) for weight in (0, 2.5))
    found = [
        greedy.decode_batch(utterances),
        *(decoder.decode_batch(utterances, phrases=p) for p in ([], listed["contacts"])),
    ]
    without_model, with_model, with_names = (decoder.word_error_rate(each, references) for each in found)
    assert without_model > with_model > with_names


# The command


@pytest.fixture
def decode(cli):
    Path("labels.json").write_text(json.dumps(LETTERS))
    np.savez("e.npz", **{"10": spoken("a dog"), "9": mumbled("the cat sat", 4, "k", 8)})
    Path("said.txt").write_text("THE CAT SAT\r\na dog\r\n\r\n")
    return lambda *more, **keywords: cli("decode", "model.tally", "--labels", "labels.json", *more, **keywords)


def test_the_command_prints_transcripts(decode):
    assert decode("e.npz").out == "the cat sat\na dog\n"
    Path("parts").mkdir()
    np.save("parts/10.npy", np.stack([spoken("a cat"), spoken("a dog")]))
    np.save("parts/2.npy", spoken("the mat"))
    assert decode("parts", "-", stdin=Path("parts/2.npy").read_bytes()).out == "the mat\na cat\na dog\nthe mat\n"
    Path("names.txt").write_text("the kat sat\n")
    assert decode("e.npz", "--phrases", "names.txt").out == "the kat sat\na dog\n"
    assert "holds no phrases" in decode("e.npz", "--phrases", "-").err
    rows = [line.split("\t") for line in decode("e.npz", "--nbest", 2).out.splitlines()]
    assert [(row[0], row[4]) for row in rows[:3]] == [("1", "the cat sat"), ("1", "the kat sat"), ("2", "a dog")]
    record = json.loads(decode("e.npz", "--json").out.splitlines()[1])
    assert record["words"][1] == {"text": "dog", "first_frame": 4, "last_frame": 8}


def test_labels_that_are_not_json(decode, cli):
    result = cli("decode", "model.tally", "e.npz", "--labels", "corpus.txt")
    assert (result.status, result.out) == (1, "")
    assert "corpus.txt is not JSON" in result.err


def test_the_command_measures_and_tunes(decode):
    arguments = ["e.npz", "--references", "said.txt", "--lm-weight", 0]
    assert "20.00%" in decode(*arguments).out
    report = json.loads(decode(*arguments, "--tune", "--json").out)
    assert (report["wer"], report["utterances"][0]["text"]) == (0, "the cat sat")
    assert report["lm_weight"] > 0


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["e.npz", "--tune"], 2, "--tune needs --references"),
        (["e.npz", "--nbest", 0], 2, "--nbest must be"),
        (["e.npz", "--phrase-weight", 0.2], 2, "needs --phrases"),
        (["e.npz", "--references", "corpus.txt"], 2, "5 references for 2 utterances"),
        (["corpus.txt"], 1, "is not a .npy or .npz file"),
        (["cut.npz"], 1, "cannot read cut.npz"),
        (["objects.npy"], 1, "cannot read objects.npy"),
        (["nan.npz"], 1, "frame 3 of nan.npz[first] holds NaN"),
    ],
)
def test_the_commands_errors(decode, arguments, status, message):
    Path("cut.npz").write_bytes(Path("e.npz").read_bytes()[:500])
    np.save("objects.npy", np.array([None]))
    np.savez("nan.npz", first=with_value(np.nan, 0))
    result = decode(*arguments)
    assert (result.status, result.out) == (status, "")
    assert message in result.err


def test_wordpiece_joins_a_contraction_and_phrases_take_no_weights():
    labels = ["[PAD]", "i", "don", "'", "t", "know", "##t", "##s"]
    decoder = tg.Decoder(tg.train(["i don't know"] * 3, 2, "witten-bell"), labels)
    frames = 12 * np.eye(len(labels))[1:6]
    assert decoder.decode(frames).text == "i don't know"
    with pytest.raises(tg.UsageError, match="list of strings"):
        decoder.decode(frames, phrases={"know": 10})
