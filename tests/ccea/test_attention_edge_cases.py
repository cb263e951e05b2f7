"""`Attention` and entity layouts in combination with sharing, frozen members and subclasses of domains."""

from dataclasses import replace

import numpy as np
import pytest

import ccea
from domains import DomainError, EntityLayout, RandomActions, RoverDomain, SpeakerListener
from fitness_shaping import G


def get_default_forms(domain, **settings):
    trial = ccea.CCEA(**settings).trial(domain, G(), seed=0)
    return [type(form) for form in trial.team.forms]


@pytest.mark.parametrize("sharing", ["population", "policy"])
def test_sharing_across_different_layouts_uses_a_dense_policy(sharing):
    assert get_default_forms(SpeakerListener(), sharing=sharing) == [ccea.Dense, ccea.Dense]


def test_layout_of_a_frozen_agent_does_not_prevent_attention():
    forms = get_default_forms(SpeakerListener(), sharing="population", frozen={0: RandomActions()})
    assert forms[1] is ccea.Attention


@pytest.mark.parametrize("rovers", [5, 20], ids=["other input count", "same input count"])
def test_fitted_resizes_the_learned_partners_of_frozen_members(rovers):
    source = RoverDomain(rovers=10, sensors="entities")
    target = source.replace(rovers=rovers)
    gene_count = ccea.Attention().suited(source.spec).genes(ccea.Sizes.of(source.spec))
    partner = ccea.Team.of(ccea.Attention(), np.random.default_rng(0).normal(size=(10, gene_count)), source)
    team = ccea.Team.joining([[partner], partner[1:]]).fitted(target.spec)
    assert team.forms[0].partners == (partner.fitted(target.spec),)
    team.policy(target)


class ExtraInputRovers(RoverDomain):
    declares_input: bool = False

    @property
    def spec(self):
        spec = super().spec
        layout = spec.entities.replace(scalars=(spec.inputs,)) if self.declares_input else spec.entities
        return replace(spec, inputs=spec.inputs + 1, entities=layout)


def test_input_that_a_subclass_appends_must_be_in_the_layout():
    with pytest.raises(DomainError, match="has 27 inputs, but its EntityLayout reads only the first 26"):
        ExtraInputRovers(rovers=4, pois=5, sensors="entities").world(0)
    ExtraInputRovers(rovers=4, pois=5, sensors="entities", declares_input=True).world(0)


@pytest.mark.parametrize(
    "settings", [{"scale": 1e-60}, {"directions": [(1e-60, 0)]}, {"scalar_ranges": [(0, 1e-60)]}], ids=str
)
def test_layout_refuses_magnitudes_that_underflow_in_float32(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        EntityLayout(scalars=[0], vectors=[1], **settings)
