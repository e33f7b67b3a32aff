import gzip
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pocketsphinx
import pytest
import soundfile
import tensorflow as tf

from tests.support.commands import run, shell
from tfasr import InputError
from tfasr.config import PruneConfig
from tfasr.decoding import score
from tfasr.formats import read_audio, read_lexicon, read_mixture_weights
from tfasr.formats.corpora import read_corpus
from tfasr.formats.sphinx.mixture_weights import decode_mixture_weights, encode_mixture_weights
from tfasr.formats.sphinx.sendump import decode_sendump, encode_sendump
from tfasr.pruning import prune_file, prune_mixtures, quantize_mixtures
from tfasr.recipes._workdir import DEMO_CORPUS

EN_US = Path(pocketsphinx.get_model_path("en-us/en-us"))
GOOD = encode_mixture_weights(np.array([[[3.0, 1.0]]]))


def setting(name):
    method, *numbers = re.split(r"_(?=\d)", name)
    method = {"topn": "top_n", "pplx_hist": "perplexity_histogram", "thresh": "threshold"}.get(
        method, method
    )
    fields = ["threshold"] if method == "threshold" else ["keep", "min_keep"]
    return PruneConfig(method=method, **dict(zip(fields, map(float, numbers), strict=False)))


def codes_in(path):
    return decode_sendump(Path(path).read_bytes())


@pytest.mark.parametrize("model", ["an4_semi", "an4_ptm"])
def test_counts_and_bytes_are_the_expected_ones_for_every_setting(shared, tmp_path, model):
    source, expected = (
        shared / f"sphinx/{model}/mixture_weights",
        np.load(shared / f"sphinx/{model}_expected.npz"),
    )
    for name in {key.split("__")[0] for key in expected}:
        summary = prune_file(source, tmp_path / "out", setting(name))
        np.testing.assert_array_equal(summary.kept, expected[f"{name}__kept"])
        np.testing.assert_array_equal(codes_in(tmp_path / "out"), expected[f"{name}__q"])
    prune_file(source, tmp_path / "out", PruneConfig(rounding="up"))
    np.testing.assert_array_equal(
        codes_in(tmp_path / "out"), codes_in(shared / f"sphinx/{model}.mk_s2sendump")
    )


def test_the_old_command_line_gives_the_old_bytes_and_a_true_summary(shared, tmp_path):
    output = run(
        "prune", shared / "sphinx/an4_semi/mixture_weights", tmp_path / "out", 16, 4
    ).stdout
    wanted = codes_in(shared / "sphinx/an4_semi.entropy_min_16_4.sendump")
    np.testing.assert_array_equal(codes_in(tmp_path / "out"), wanted)
    content = (tmp_path / "out").read_bytes()
    assert f"{len(content)} bytes, {len(gzip.compress(content, 6))} gzipped" in output
    assert "least 4," in output and "only the compressed size" in output and "####" in output


def test_public_files_have_their_shapes(shared):
    shapes = {p.name: read_mixture_weights(p).shape for p in shared.glob("sphinx/public/[a-z]*")}
    assert sorted(shapes.values()) == [(102, 1, 1), (602, 1, 8), (670, 4, 256), (1147, 1, 2)]


def test_the_formats_match_their_worked_examples():
    assert GOOD[-4:] == struct.pack("<I", 0x5F850610)
    swapped = GOOD[:40] + np.frombuffer(GOOD[40:], "<u4").byteswap().tobytes()
    old = b"1.0\nnote\n*end_comment*\n" + GOOD[40:-4]
    assert (
        decode_mixture_weights(swapped).tolist()
        == decode_mixture_weights(old).tolist()
        == [[[3, 1]]]
    )
    shortest = bytes.fromhex("020000006100 020000006200 00000000 02000000 03000000 020600 0d079d")
    assert decode_sendump(shortest).tolist() == [[[2, 13]], [[6, 7]], [[0, 157]]]
    assert encode_sendump(np.array([[[0], [9]], [[5], [9]], [[7], [9]]]), 4)[-4:-2].hex() == "1002"


def test_random_arrays_survive_round_trips():
    random = np.random.default_rng(0)
    for _ in range(100):
        weights = random.exponential(size=random.integers(1, 8, size=3)).astype(np.float32)
        np.testing.assert_array_equal(
            decode_mixture_weights(encode_mixture_weights(weights)), weights
        )
        for bits, levels in ((8, 160), (4, random.integers(1, 17))):
            codes = random.choice(random.permutation(160)[:levels], weights.shape)
            np.testing.assert_array_equal(decode_sendump(encode_sendump(codes, bits)), codes)


def test_a_sendump_goes_back_to_mixture_weights(tmp_path):
    prune_file(EN_US / "sendump", tmp_path / "mixture_weights", PruneConfig(floor=0))
    wanted = read_mixture_weights(EN_US / "sendump")
    np.testing.assert_allclose(
        read_mixture_weights(tmp_path / "mixture_weights"), wanted, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("weights", "options", "kept"),
    [
        ([1, 2, 2, 2], {"method": "top_n", "keep": 2}, [0, 1, 1, 0]),
        ([1, 2], {"method": "top_n", "keep": 1e12}, [1, 1]),
        ([1, 3], {"method": "entropy", "keep": 0.01}, [0, 1]),
        ([1, 3], {"method": "entropy_min", "keep": 5}, [1, 1]),
        ([1, 1, 1], {"method": "perplexity_histogram"}, [1, 1, 1]),
        ([1, 3, 3], {"method": "threshold", "threshold": 0.9}, [0, 1, 0]),
        ([0, 3], {"method": "threshold", "threshold": 1e-7}, [1, 1]),
        ([0, 0], {"method": "none"}, [1, 1]),
    ],
)
def test_edge_cases_follow_the_sound_rule_in_a_graph_too(weights, options, kept):
    def prune(values):
        return prune_mixtures(values, PruneConfig(**options))

    for function in (prune, tf.function(prune, input_signature=[tf.TensorSpec(None, tf.float64)])):
        pruned = function(np.array(weights, float))
        assert pruned.kept.numpy().tolist() == kept and np.sum(pruned.weights) == pytest.approx(1)


def test_quantisation_matches_its_table_and_never_writes_zero_as_one():
    assert quantize_mixtures([2, 1, 1, 0]).numpy().tolist() == [6, 13, 13, 157]
    assert quantize_mixtures([2, 1, 1, 0], rounding="up").numpy().tolist() == [7, 14, 14, 158]
    assert quantize_mixtures([1, 0], floor=0).numpy().tolist() == [0, 159]
    with pytest.raises(InputError, match="positive --keep"):
        PruneConfig(method="top_n", keep=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "neither"),
        (GOOD[:-5], "needs 72"),
        (GOOD[:-1] + b"x", "checksum"),
        (GOOD[:44] + struct.pack("<4I", 65536, 32768, 1, 2**31), "needs 8589934656"),
        (GOOD[:44] + struct.pack("<4I", 2**31, 2, 2, 0), "claims the shape"),
        (encode_mixture_weights(np.array([[[1, -1]]])), "weight -1.0 for senone 0"),
        (encode_mixture_weights(np.array([[[np.nan, 1]]])), "weight nan"),
        (encode_sendump(np.ones((3, 2, 2)))[:-1], "11 codes"),
        (encode_sendump(np.ones((3, 2, 2)), 4)[:-1], "23 bytes"),
        (encode_sendump(np.ones((3, 2, 2)))[:50], "header does not end"),
    ],
    ids=range(10),
)
def test_bad_files_are_refused_and_the_output_is_left_alone(tmp_path, content, message):
    (tmp_path / "in").write_bytes(content)
    (tmp_path / "out").write_text("old")
    with pytest.raises(InputError, match=message):
        prune_file(tmp_path / "in", tmp_path / "out", PruneConfig())
    assert (tmp_path / "out").read_text() == "old"


def test_four_bits_are_refused_for_ptm_and_warned_of_where_the_kind_is_unknown(tmp_path, caplog):
    with pytest.raises(InputError, match="PTM model"):
        prune_file(EN_US / "sendump", tmp_path / "out", PruneConfig(bits=4))
    (tmp_path / "in").write_bytes(encode_mixture_weights(np.array([[[0, 0], [1, 2]]])))
    prune_file(tmp_path / "in", tmp_path / "out", PruneConfig(bits=4))
    assert "Cannot tell" in caplog.text and "become uniform: 0/0" in caplog.text


@pytest.mark.parametrize("bits", [8, 4])
def test_a_budget_is_met_and_a_larger_one_is_closer(tmp_path, bits):
    weights = np.random.default_rng(0).gamma(0.2, size=(101, 3, 64))
    (source := tmp_path / "in").write_bytes(encode_mixture_weights(weights))
    divergences = []
    for budget in (3000, 6000):
        summary = prune_file(
            source, tmp_path / "out", PruneConfig(max_gzip_bytes=budget, bits=bits)
        )
        for level in (6, 9):
            assert 0.85 * budget < int(shell(f"gzip -{level} -c {tmp_path}/out | wc -c")) <= budget
        divergences.append(summary.divergence)
    assert divergences[1] < divergences[0] / 2
    with pytest.raises(InputError, match="No sendump of this shape fits"):
        prune_file(source, tmp_path / "out", PruneConfig(max_gzip_bytes=50, bits=bits))


def test_a_budget_takes_four_bits_only_in_the_folder_of_a_semi_continuous_model(tmp_path):
    weights = np.random.default_rng(0).gamma(0.2, size=(101, 3, 64))
    (source := tmp_path / "in").write_bytes(encode_mixture_weights(weights))
    config = PruneConfig(max_gzip_bytes=4000)
    assert prune_file(source, tmp_path / "out", config).bits == 8
    for kind, bits in (("ptm", 8), ("semi", 4)):
        (tmp_path / "feat.params").write_text(f"-model {kind}\n")
        assert prune_file(source, tmp_path / "out", config).bits == bits


def recognise(model, samples, **options):
    assert not (model / "mixture_weights").exists()
    decoder = pocketsphinx.Decoder(hmm=str(model), loglevel="FATAL", **options)
    decoder.start_utt()
    decoder.process_raw(samples.tobytes(), full_utt=True)
    decoder.end_utt()
    return decoder.hyp().hypstr


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("an4_semi", {"method": "entropy_min", "keep": 64}),
        ("an4_semi", {"bits": 4}),
        ("an4_semi", {"max_gzip_bytes": 60000}),
        ("an4_ptm", {"method": "top_n", "keep": 32}),
    ],
)
def test_pocketsphinx_decodes_with_our_sendump(shared, tmp_path, model, options):
    source, etc = shared / "sphinx" / model, shared / "an4/etc"
    for path in set(source.iterdir()) - {source / "mixture_weights"}:
        shutil.copyfile(path, tmp_path / path.name)
    prune_file(source / "mixture_weights", tmp_path / "sendump", PruneConfig(**options))
    samples, _ = soundfile.read(shared / "rasr/setup/wav/an196-mgah-b.wav", dtype="int16")
    for mmap in (True, False):
        text = recognise(
            tmp_path, samples, lm=str(etc / "an4.lm"), dict=str(etc / "an4.dic"), mmap=mmap
        )
        assert text == "ENTER SEVENTY ONE"


def test_pocketsphinxs_own_model_decodes_once_pruned(tmp_path):
    model = shutil.copytree(EN_US, tmp_path / "model")
    summary = prune_file(
        EN_US / "sendump", model / "sendump", PruneConfig(method="entropy_min", keep=48)
    )
    assert summary.gzip_bytes < 0.7 * len(gzip.compress((EN_US / "sendump").read_bytes(), 6))
    utterance = max(read_corpus(DEMO_CORPUS).splits["test"][:15], key=lambda u: len(u.text))
    samples = (read_audio(utterance.audio, sample_rate=16000) * 32767).astype(np.int16)
    digits = " | ".join(read_lexicon(DEMO_CORPUS / "lexicon.txt"))
    (tmp_path / "grammar").write_text(f"#JSGF V1.0; grammar g; public <s> = ({digits})+;")
    for mmap in (True, False):
        text = recognise(model, samples, jsgf=str(tmp_path / "grammar"), mmap=mmap)
        assert score({"a": utterance.text}, {"a": text}).wer < 40  # The speech is synthetic.
