import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import operations
from bf_segment.apis import inference_segmentor, init_segmentor
from bf_segment.errors import InputError
from bf_segment.models.loss import SegmentationLoss
from bf_segment.tcn import gather_backend, int16_backend, torch_backend
from bf_segment.tcn.foreign import import_state
from bf_segment.tcn.network import Network
from bf_segment.tcn.packing import Layers, Packing
from bf_segment.tcn.plan import make_plan
from tests.helpers import WIDTH, architectures, assert_refused, recording
from tests.plain_network import PlainNetwork, plain_loss

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BACKENDS = ["torch", "gather", "triton"]  # "torch" gathers on a GPU; "gather" has it do so on a CPU too
lengths = st.lists(st.integers(1, 40), min_size=1, max_size=3)


@pytest.fixture(autouse=True)
def true_float32(triton_runs):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def twins(backend, layers, w_max, channels, class_counts, dropout=0.0):
    if backend == "triton":
        pytest.importorskip("triton")
    torch.manual_seed(0)
    plain = PlainNetwork(WIDTH, class_counts, layers, channels, w_max, dropout)
    gathers, backend = backend == "gather", backend.replace("gather", "torch")
    ours = Network(make_plan(*layers, w_max), WIDTH, class_counts, channels, dropout, backend)
    if gathers:
        ours._run_stage = lambda x: gather_backend.run_stage
    ours.load_state_dict(import_state(plain.state_dict()).state)
    assert ours.to(DEVICE).active_backend() == backend
    return plain.to(DEVICE), ours


def check_against_plain(backend, architecture, lengths):
    """Each recording alone through nn.Conv1d, against all of them packed."""
    plain, ours = twins(backend, **architecture)
    x = torch.randn(sum(lengths), WIDTH, device=DEVICE)
    wanted = torch.cat([plain(own.T[None])[:, 0].transpose(1, 2) for own in x.split(lengths)], 1)
    got, direction = ours(x, Packing(lengths, DEVICE)), torch.randn_like(wanted)
    torch.testing.assert_close(got, wanted, atol=1e-5, rtol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(ours(x, Packing(lengths, DEVICE)), wanted, atol=1e-5, rtol=1e-4)
    (got * direction).sum().backward()
    (wanted * direction).sum().backward()
    gradients = import_state({name: weight.grad for name, weight in plain.named_parameters()}).state
    for name, weight in ours.named_parameters():
        assert (weight.grad - gradients[name]).norm() <= 1e-4 * gradients[name].norm() + 1e-7, name


@pytest.mark.parametrize("onednn", sorted({False, torch_backend._ONEDNN}))
@given(architectures(), lengths, st.sampled_from([20, 600, 2**17]))
def test_torch_backend_matches_conv1d_alone_and_in_any_batch(monkeypatch, onednn, architecture, lengths, tile_cells):
    monkeypatch.setattr(torch_backend, "_TILE_CELLS", tile_cells)
    monkeypatch.setattr(torch_backend, "_ONEDNN", onednn)
    check_against_plain("torch", architecture, lengths)


@settings(max_examples=20)
@given(architectures(), lengths)
def test_gathering_matches_conv1d_alone_and_in_any_batch(architecture, lengths):
    check_against_plain("gather", architecture, lengths)


@pytest.mark.parametrize("dual", [True, False])
def test_gathering_has_the_gradients_of_its_own_dropout(dual):
    plan, packing = make_plan(2, 2, 1, 1).stages[not dual], Packing([4, 3], torch.device("cpu"))
    shapes = [(7, 3), (plan.first_taps[-1], 3, 3), (2, 3), *([] if dual else [(2, 3, 3), (2, 3)])]

    def stage(x, taps, bias, mix=None, mix_bias=None):
        torch.manual_seed(1)
        return gather_backend.run_stage(x, Layers(taps, bias, mix, mix_bias), plan, packing, 0.4)

    torch.manual_seed(0)
    assert torch.autograd.gradcheck(stage, [torch.randn(shape).double().requires_grad_() for shape in shapes])


def test_off_the_cpu_a_step_issues_fewer_operations_than_the_plain_network():
    plain, ours = operations.compare((6000, 8400))
    assert 400 < ours < plain


@settings(max_examples=6)
@given(architectures(), lengths)
def test_triton_backend_matches_conv1d_alone_and_in_any_batch(architecture, lengths):
    check_against_plain("triton", architecture, lengths)


@pytest.mark.parametrize(("channels", "lengths"), [(136, [9, 20]), (16, [200, 130])])
def test_triton_backend_over_several_tiles_and_splits(channels, lengths):
    check_against_plain("triton", {"layers": (1, 1, 1), "w_max": 1, "channels": channels, "class_counts": [3]}, lengths)


@pytest.mark.parametrize("backend", [*BACKENDS, *["int16"] * (DEVICE.type == "cpu")])
@pytest.mark.parametrize("dual", [True, False])
@pytest.mark.parametrize("rate", [0.1, 0.5, 0.8])
def test_dropout_keeps_its_rate_draws_anew_and_masks_the_gradient(backend, dual, rate):
    run_stage = int16_backend.run_stage
    if backend != "int16":
        run_stage = twins(backend, (1, 1, 1), 0, 24, [3])[1]._run_stage(torch.zeros(1, device=DEVICE))
    plan, packing = make_plan(1, 1, 1, 0).stages[not dual], Packing([250], DEVICE)
    bias, zeros = torch.ones(1, 24, device=DEVICE, requires_grad=True), torch.zeros(250, 24, device=DEVICE)
    taps = zeros.new_zeros(3, 24, 24)
    layers = (
        Layers(taps, bias, None, None)
        if dual
        else Layers(taps, bias, torch.eye(24, device=DEVICE)[None], 0 * bias.detach())
    )
    first, second = (run_stage(zeros, layers, plan, packing, rate) for _ in range(2))
    assert (first == 0).float().mean().item() == pytest.approx(rate, abs=0.025)
    assert first.max().item() == pytest.approx(1 / (1 - rate), rel=1e-4)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(rate**2, abs=0.025)
    assert torch.corrcoef(first.T.detach()).triu(1).abs().max() < 0.4
    torch.testing.assert_close(torch.autograd.grad(first.sum(), bias)[0][0], first.sum(0), rtol=1e-4, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_kernels_err_at_most_twice_as_much_as_torch(dtype):
    if dtype == torch.bfloat16 and DEVICE.type != "cuda":
        pytest.skip("Triton's interpreter cannot multiply bfloat16")
    network, x, found = twins("triton", (3, 2, 1), 1, 32, [3])[1], torch.randn(120, WIDTH, device=DEVICE), {}
    for name, backend in ("triton", "triton"), ("torch", "torch"), ("exact", "torch"):
        network.backend = backend
        if name == "exact":
            network, x = network.double(), x.double()
        with torch.autocast(DEVICE.type, dtype, enabled=name != "exact"):
            out = network(x, Packing([50, 70], DEVICE)).double()
        gradients = torch.autograd.grad(out.square().sum(), list(network.parameters()))
        found[name] = out, torch.cat([gradient.double().ravel() for gradient in gradients])
    for ours, theirs, exact in zip(*found.values(), strict=True):
        assert 0 < (ours - exact).norm() <= 2 * (theirs - exact).norm()


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_furthest_tap_is_reached_and_nothing_beyond(backend):
    network = twins(backend, (3, 2, 1), 3, 8, [3])[1]
    x = torch.zeros(40, WIDTH, device=DEVICE)
    x[30] = torch.nan
    touched = network(x, Packing([40], DEVICE))[-1].isnan().any(1).nonzero()
    assert 30 - touched[0] == network.plan.future_window == 3 + 2 + 3 + 1 + 2


def test_the_papers_recipe_has_the_papers_parameters():
    network = Network(make_plan(10, 10, 3, 3), 1280, [6], 128, 0.5)
    assert sum(weight.numel() for weight in network.parameters()) == 3_458_072


def loss(logits, targets, packing, *settings, **named_settings):
    return SegmentationLoss([logits.shape[2]], *settings, **named_settings)(logits, targets[:, None], packing)


@settings(max_examples=12)
@given(lengths, st.sampled_from([[1], [3], [17, 2]]), st.integers(1, 3), st.booleans(), st.sampled_from([0, 0.2, 1]))
def test_the_triton_loss_matches_pytorchs(lengths, class_counts, delays, weighted, unlabelled):
    pytest.importorskip("triton")
    torch.manual_seed(0)
    packing, found = Packing([*lengths, 70], DEVICE, sum(lengths) + 75), []
    logits = (4 * torch.randn(2, packing.rows, delays * sum(class_counts), device=DEVICE)).requires_grad_()
    targets = torch.stack([torch.randint(count, (packing.rows,)) for count in class_counts * delays], 1)
    targets[torch.rand(targets.shape) < unlabelled] = targets[-5:] = -1
    weighting = (torch.rand(sum(class_counts)).tolist(), 0.5) if weighted else ()
    criterion = SegmentationLoss(class_counts, 0.3, *weighting).to(DEVICE)
    for criterion.backend in "triton", "torch":
        value = 3 * criterion(logits, targets.to(DEVICE), packing)
        found.append((value, *torch.autograd.grad(value, logits)))
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-6)


def test_loss_matches_the_padded_one_and_skips_unlabelled_frames():
    torch.manual_seed(0)
    logits, targets = (6 * torch.randn(2, 2, 4, 9)).requires_grad_(), torch.randint(4, (2, 9))
    targets[0, 6:] = targets[1, 3] = -1
    packed = torch.cat([logits[:, 0, :, :6], logits[:, 1]], 2).transpose(1, 2)
    got = loss(packed, torch.cat([targets[0, :6], targets[1]]), Packing([6, 9], torch.device("cpu")), 0.7)
    wanted = plain_loss(logits, targets, 0.7)
    torch.testing.assert_close(got, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(value, logits)[0] for value in (got, wanted)))


def test_class_weights_act_as_in_cross_entropy_and_no_labels_cost_nothing():
    logits, targets, packing = torch.randn(1, 9, 3), torch.arange(9) % 3, Packing([9], torch.device("cpu"))
    weight = torch.tensor([1.0, 0, 4])
    wanted = torch.nn.functional.cross_entropy(logits[0], targets, weight)
    torch.testing.assert_close(loss(logits, targets, packing, 0, weight.tolist()), wanted)
    assert loss(logits, torch.full((9,), -1), packing, 1) == 0


def test_length_balance_weighs_each_recordings_segments_by_their_own_length():
    logits, targets = torch.randn(1, 10, 3), torch.tensor([0, 0, 0, 1, 1, 1, 1, 1, -1, 2])
    errors = torch.nn.functional.cross_entropy(logits[0], targets, ignore_index=-1, reduction="none")
    by_segment = torch.stack([errors[start:end].mean() for start, end in ((0, 3), (3, 4), (4, 8), (9, 10))])
    got = loss(logits, targets, Packing([4, 6], torch.device("cpu")), 0, length_balance=1)
    torch.testing.assert_close(got, by_segment.mean())


@pytest.mark.parametrize("w_max", [-1, 1.5, "3", [0, 1]])
def test_a_wrong_w_max_is_named(w_max):
    with pytest.raises(InputError, match="w_max"):
        make_plan(2, 2, 1, w_max)


@pytest.mark.parametrize("w_max", [0, 3, None])
@pytest.mark.parametrize("papers_names", [False, True])
def test_imported_weights_give_the_published_networks_output(cli, w_max, papers_names):
    plain, frames = PlainNetwork(WIDTH, [4], (4, 3, 2), 8, w_max).eval(), recording(60)
    state = plain.state_dict()
    if papers_names:
        state = {key.replace("conv_out", "conv_outs.0"): value for key, value in state.items()}
        state = {
            k.replace(".weight", ".Dilated_conv.weight") if "conv_dilated_" in k else k: v for k, v in state.items()
        }
    torch.save(state, "foreign.model")
    assert cli("import-weights", "foreign.model", "ours.pth", "--w-max", w_max, "--fps", 30)[0] == 0
    wanted = plain(torch.from_numpy(frames).T[None])[-1, 0].softmax(0).T.detach()
    np.testing.assert_allclose(inference_segmentor(init_segmentor("ours.pth"), frames).probabilities, wanted, atol=1e-5)
    assert json.loads(cli("delay", "ours.pth", "--json")[1])["delay_frames"] == {0: 0, 3: 24, None: 38}[w_max]


def test_foreign_weights_with_a_part_that_would_be_lost_are_refused(cli):
    torch.save(
        PlainNetwork(WIDTH, [4], (2, 2, 1), 8).state_dict() | {"PG.conv_outs.1.bias": torch.ones(2)}, "two.model"
    )
    assert_refused(cli("import-weights", "two.model", "x.pth", "--w-max", 1, "--fps", 30), "two.model", "conv_outs.1")
    torch.save({"fc.weight": torch.ones(2)}, "other.model")
    assert_refused(cli("import-weights", "other.model", "x.pth", "--w-max", 1, "--fps", 30), "not an MS-TCN++")
