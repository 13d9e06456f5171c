"""The stand-in for `torch_npu`. Each test states what torch does with a real device."""

import copy
import gc
import io
import os
from importlib.util import find_spec
from pathlib import Path

import pytest

import ptoas_check

pytest.importorskip("tilelang")

import torch

from ptoas_check.frontends.tilelang.torch_tensors import bytes_around

pytestmark = pytest.mark.skipif(bool(find_spec("torch_npu")), reason="torch_npu is installed")
F = torch.nn.functional


@pytest.fixture(autouse=True)
def simulating():
    with ptoas_check.simulate():
        yield


def test_a_transfer_copies_only_between_devices():
    host = torch.zeros(2)
    x = host.npu()
    before = x.to("cpu")
    for same in (x.npu(), x.to("npu"), x.to(torch.device("npu", 0))):
        same += 1
    assert [it.tolist() for it in (host, before, x)] == [[0, 0], [0, 0], [3, 3]]
    assert (x.device.type, x.is_npu, host.is_npu, host.cpu() is host) == ("npu", True, False, True)


def test_host_and_device_tensors_do_not_mix():
    x = torch.ones(2, device="npu")
    with pytest.warns(RuntimeWarning, match="which a real device refuses"):
        assert (x * torch.ones(2)).is_npu
    with pytest.raises(TypeError, match="numpy"):
        x.numpy()
    assert (x + torch.tensor(1.0))[torch.tensor([0])].item() == 2


@pytest.mark.parametrize(
    "mix",
    [
        lambda x, host: x @ host,
        lambda x, host: torch.cat([x, host]),
        lambda x, host: host.add_(x),
        lambda x, host: host[x.long()],
        lambda x, host: x.gather(0, host.long()),
        lambda x, host: x.index_put_((torch.tensor([0, 1]),), host),
    ],
)
def test_an_op_refuses_a_host_tensor(mix):
    with pytest.raises(RuntimeError, match="both npu:0 and cpu"):
        mix(torch.ones(2, device="npu"), torch.ones(2))


def test_indices_and_the_source_of_a_copy_may_be_on_the_host():
    x = torch.zeros(3, device="npu")
    x[torch.tensor([0])] = 1
    x[torch.tensor([False, True, False])] = torch.tensor(2.0)
    x[2:] = torch.tensor([3.0])
    assert x[[2, 1, 0]].tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: (x @ x.T).softmax(-1),
        lambda x: F.rms_norm(x, (4,)) + F.layer_norm(x, (4,)),
        lambda x: F.conv1d(x[None], x[:2, :3, None]),
        lambda x: x[x > 0].cumsum(0),
        lambda x: x * ((x.detach().view(torch.int32) >> 23 & 0xFF) % 3 * 0.5),
        lambda x: torch.cat([x.topk(2).values, x.sort().values[:, ::2]]),
        lambda x: x.bfloat16().float().masked_fill(x < 0, 2),
    ],
)
@pytest.mark.slow
def test_results_and_gradients_are_those_of_the_host(compute):
    torch.manual_seed(0)
    host = torch.randn(3, 4, requires_grad=True)
    there = host.detach().npu().requires_grad_()
    results = [compute(x) for x in (there, host)]
    for result in results:
        result.square().sum().backward()
    assert results[0].is_npu
    torch.testing.assert_close(
        (results[0], there.grad), (results[1], host.grad), check_device=False
    )


def test_a_module_can_be_moved_copied_and_saved():
    layer = torch.nn.Linear(2, 3).npu()
    torch.save(copy.deepcopy(layer).state_dict(), file := io.BytesIO())
    file.seek(0)
    weight = torch.load(file)["weight"]
    assert weight.is_npu and weight.data_ptr() != layer.weight.data_ptr()
    assert torch.equal(weight, layer.weight)


def test_fresh_memory_is_not_zero():
    assert torch.empty(3, device="npu").isnan().all()


def test_a_generator_of_the_device_repeats_its_numbers():
    generators = (torch.Generator("npu").manual_seed(1) for _ in range(2))
    assert torch.equal(*(torch.randn(4, device="npu", generator=it) for it in generators))


def test_pinned_memory():
    made, plain = torch.empty(4, pin_memory=True), torch.ones(2)
    tensors = made, made[1:], plain.pin_memory(), plain
    assert [it.is_pinned() for it in tensors] == [True, True, True, False]


def test_streams_and_events():
    stream, outer = torch.npu.Stream(), torch.npu.current_stream()
    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    with pytest.raises(RuntimeError, match="recorded"):
        start.elapsed_time(end)
    with torch.npu.stream(stream):
        assert torch.npu.current_stream() is stream
        start.record()
        stream.record_event(end).synchronize()
    outer.wait_stream(stream)
    assert torch.npu.current_stream() is outer
    assert end.query() and start.elapsed_time(end) > 0


def test_only_the_device_file_is_made_up(tmp_path):
    assert os.path.exists("/dev/davinci_manager") and Path("/dev/davinci_manager").exists()
    assert not (os.path.exists(tmp_path / "none") or (tmp_path / "none").exists())


def test_an_address_is_reached_only_while_its_tensor_lives():
    x = torch.ones(1000, dtype=torch.uint8, device="npu")
    address = x[500:].data_ptr()
    assert bytes_around(address).sum() == 1000
    del x
    gc.collect()
    assert bytes_around(address) is None
