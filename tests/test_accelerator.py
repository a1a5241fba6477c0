"""The code that a GPU runs, as far as a CPU can check it. tests/test_gpu.py needs a real one."""

import re

import jax
import numpy as np
import pytest

import redjax
from benchmarks.gpu.program import Program
from redjax.api.presets import preset_settings, resolve
from redjax.api.tasks import make_task
from redjax.detect.features import srm
from redjax.engine.step import Stepper
from redjax.ops.backend import plain_definitions
from tests.files import TINY


def test_a_bfloat16_step_lowers_for_cuda_with_its_sensitive_parts_in_float32(covers):
    settings = TINY | {"data.path": covers, "precision": "bfloat16"}
    config = resolve(preset_settings("rednet") | settings)
    stepper = Stepper(make_task(config), config)
    traced = stepper.update.trace(stepper.abstract_state(), stepper.batch(0))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    convolutions = re.findall(r"stablehlo\.convolution.*", text)
    wide = [line for line in convolutions if "xf32>" in line]
    assert len(convolutions) > 40 > 6 > len(wide)
    assert all("HIGHEST" in line for line in wide)
    assert "custom_call" not in text


@pytest.mark.parametrize("name", ["rednet", "xray"])
def test_bfloat16_on_the_gpu_path_gives_nearly_the_same_scores(name, tiles):
    model, covers = redjax.load(name), np.array(tiles[:2])
    images = np.concatenate([covers, redjax.embed(covers, payload=0.4)])[..., None]

    def odds(precision):
        apply = jax.jit(model.config.model.build(precision).apply)
        with plain_definitions():
            lowered = apply.lower(model.variables, images)
        assert "custom_call" not in lowered.as_text()
        return np.diff(lowered.compile()(model.variables, images))[:, 0]

    exact = odds("float32")
    assert 0 < np.abs(odds("bfloat16") - exact).max() < 0.1 * (exact[2:] - exact[:2]).mean()


def test_a_gpus_way_of_counting_srm_runs_has_no_loop_and_gives_the_cpus_counts():
    random = np.random.default_rng(0)
    levels, weights = random.integers(5, 8, (60, 12, 14), np.int8), random.random((12, 14), "f")

    def program():
        return jax.jit(lambda *arrays: srm._count(*arrays, 1, 2, srm.D2)).lower(levels, weights)

    looped = program()
    with plain_definitions():
        at_once = program()
    assert ["while" in way.as_text() for way in (looped, at_once)] == [True, False]
    np.testing.assert_allclose(*(way.compile()(levels, weights) for way in (looped, at_once)), 1e-5)


FAULTY = """
%sum (a: f32[], b: f32[]) -> f32[] {
  %a = f32[] parameter(0)
  %b = f32[] parameter(1)
  ROOT %c = f32[] add(%a, %b)
}
%most (a: f32[], b: f32[]) -> f32[] {
  %a = f32[] parameter(0)
  %b = f32[] parameter(1)
  ROOT %c = f32[] maximum(%a, %b)
}
%cut (p: bf16[100]) -> bf16[10] {
  %p = bf16[100]{0} parameter(0)
  ROOT %s = bf16[10]{0} slice(%p), slice={[0:10]}
}
ENTRY %main (x: bf16[100]) -> f32[10] {
  %x = bf16[100]{0} parameter(0)
  %f = bf16[10]{0} fusion(%x), kind=kLoop, calls=%cut
  %v = (f32[10]{0}, u8[999]{0}) custom-call(%f), custom_call_target="__cudnn$convForward"
  %one = f32[10]{0} all-reduce-start(%v), to_apply=%sum
  %two = f32[10]{0} all-reduce-start(%v), to_apply=%sum
  %three = f32[10]{0} all-reduce-start(%one, %two), to_apply=%most
  %g = f32[0]{0} all-gather-start(), metadata={op_name="fft"}
  %k = f32[0]{0} custom-call(), custom_call_target="xla_ffi_python_gpu_callback"
}
"""


def test_the_check_of_gpu_programs_finds_faults_and_counts():
    program = Program(FAULTY)
    faults = (
        "all-reduce by maximum in %three",
        "all-gather in fft",
        "xla_ffi_python_gpu_callback in %k",
    )
    assert tuple(program.faults()) == faults
    work = program.work()
    assert (work.moved, work.sums, work.chained_sums) == (20 + 20 + 20 + 40, 3, 2)
