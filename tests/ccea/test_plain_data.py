"""Settings as plain dicts, OmegaConf's containers, and the manual's Hydra study."""

import enum
import functools
import inspect
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deap import tools
from hydra.utils import instantiate
from omegaconf import OmegaConf

import ccea
import domains
import fitness_shaping
from ccea import CCEA, Campaign, Results
from domains import AgentType, Domain, RoverDomain
from domains.settings import Settings
from fitness_shaping import D, Dpp, G
from tests import configurations
from tests.factories import ROOT, make_random_team, run_python

PUBLIC_CLASSES = [
    value
    for package in (ccea, domains, fitness_shaping)
    for value in map(vars(package).get, package.__all__)
    if inspect.isclass(value) and issubclass(value, Settings) and not inspect.isabstract(value)
]
ROVERS = RoverDomain(rovers=2, steps=5, poi_positions=[(1, 2), (3, 4)])
NESTED_SETTINGS = [
    ROVERS,
    RoverDomain(sensors="entities").spec.entities,
    CCEA(update=ccea.EvolutionStrategy(sigma=0.3), policy=[ccea.Dense(hidden=(3,)), ccea.Recurrent()]),
    CCEA(policy={"scout": ccea.Dense(hidden=())}),
    CCEA(initial=make_random_team(ROVERS)),
    CCEA(selection=tools.selBest),
    ccea.Method(D(default=domains.ConstantAction((1, 0))), CCEA(population=8)),
    ccea.Curriculum(lessons=[ccea.Lesson(domain=ROVERS, score=1)]),
    RoverDomain(agent_types=[AgentType(name="scout", count=2), AgentType(name="rover", count=1)]),
]


class Terrain(enum.Enum):
    SAND = "sand"


class UserSettings(Settings):
    heights: np.ndarray
    table: pd.DataFrame
    terrain: Terrain
    path: Path
    costs: dict[int, tuple[float, float]]


def convert_through_json(data):
    return json.loads(json.dumps(data))


def list_default_settings():
    classes = [cls for cls in PUBLIC_CLASSES if not any(field.is_required() for field in cls.model_fields.values())]
    return [cls() for cls in classes if cls is not domains.EntityLayout]


@pytest.mark.parametrize("include_defaults", [False, True])
def test_all_settings_survive_a_round_trip_through_json(include_defaults):
    for settings in [*list_default_settings(), *NESTED_SETTINGS]:
        assert Settings.from_dict(convert_through_json(settings.to_dict(include_defaults))) == settings


def test_the_seeded_configurations_survive_a_round_trip():
    for _, configuration in configurations.generate_configurations():
        for settings in configuration:
            if isinstance(settings, Settings) and "<lambda>" not in str(settings.describe()):
                assert Settings.from_dict(convert_through_json(settings.to_dict())) == settings


def test_a_round_trip_keeps_derived_settings_derived():
    assert RoverDomain.from_dict(ROVERS.to_dict()).replace(poi_positions=[(1, 1)]).pois == 1


def test_arrays_tables_enums_and_paths_survive_a_round_trip():
    table = pd.DataFrame({"name": ["a", "b"], "value": [1.5, 2.0]})
    settings = UserSettings(heights=np.eye(2, dtype="f4"), table=table, terrain="sand", path="a/b", costs={1: (2, 3)})
    actual = UserSettings.from_dict(convert_through_json(settings.to_dict()))
    assert actual == settings and actual.heights.dtype == np.float32


def test_a_partial_function_keeps_its_arguments():
    data = CCEA(selection=functools.partial(tools.selTournament, tournsize=3)).to_dict()
    selection = CCEA.from_dict(convert_through_json(data)).selection
    assert (selection.func, selection.keywords) == (tools.selTournament, {"tournsize": 3})


@pytest.mark.parametrize("settings", NESTED_SETTINGS, ids=lambda settings: type(settings).__name__)
def test_omegaconf_containers_are_accepted(settings):
    config = OmegaConf.create(OmegaConf.to_yaml(settings.to_dict()))
    arguments = {name: value for name, value in config.items() if name != "_target_"}
    assert Settings.from_dict(config) == type(settings)(**arguments) == instantiate(config) == settings


def test_interpolations_are_resolved():
    config = OmegaConf.create({"width": 7, "learner": {"hidden": ["${width}", "${width}"]}})
    assert CCEA.from_dict(config.learner) == CCEA(hidden=config.learner.hidden) == CCEA(hidden=(7, 7))


def test_a_campaign_accepts_instantiated_containers():
    shapings = instantiate(OmegaConf.create([G().to_dict(), Dpp().to_dict()]))
    campaign = Campaign(ROVERS, shapings, seeds=OmegaConf.create([3, 4]))
    assert (list(campaign.axes["shaping"]), campaign.seeds) == (["G", "D++"], [3, 4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CCEA(selection=lambda individuals, k: individuals).to_dict(), "CCEA.selection must be"),
        (lambda: Domain.from_dict(G().to_dict()), "subclass of Domain"),
        (lambda: Settings.from_dict({"_target_": "builtins.dict"}), "subclass of Settings"),
        (lambda: CCEA.from_dict({"selection": {"_function_": "not_imported.select"}}), "already imported"),
        (lambda: RoverDomain.from_dict({"rover": 3}), "did you mean 'rovers'"),
        (lambda: RoverDomain.from_dict([3]), "data must be a dict"),
    ],
)
def test_invalid_data_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_the_hydra_study_of_the_manual_runs(tmp_path):
    section = (ROOT / "docs/monitoring.md").read_text().partition("## Hydra")[2]
    for language in ("yaml", "py"):
        (tmp_path / f"study.{language}").write_text(re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1])
    overrides = "seeds=2", "learner.generations=2", "learner.update.sigma=0.1", "hydra.run.dir=out"
    run_python("study.py", *overrides, cwd=tmp_path)
    results = Results.load(tmp_path / "out")
    assert results.progress() == "4 of 4 trials finished"
    assert results.manifest["learner"]["CCEA"]["value"]["settings"]["update"]["settings"]["sigma"] == 0.1
