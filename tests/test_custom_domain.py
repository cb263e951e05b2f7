"""The tutorial's custom domain: where it can be defined, and the error for each kind of mistake in it."""

import pytest

import ccea
import domains
from domains import DomainError, check_domain
from domains.lanes import KernelError
from tests.factories import CONVOY_SOURCE, Tug, make_convoy, make_random_team, read_first_example, run_python

STEP_RETURN_TO_SCORE_LOOP = CONVOY_SOURCE[
    CONVOY_SOURCE.index("return False") : CONVOY_SOURCE.index("        for row in")
]
CAMPAIGN = """
import multiprocessing, ccea
multiprocessing.set_start_method("spawn")
print(ccea.Campaign(Convoy(), None, ccea.CCEA(generations=3), 1).run("out").final["score"][0])
"""


def test_the_examples_are_short():
    lengths = [
        len(read_first_example(page).splitlines())
        for page in ("README.md", "docs/tutorials/own_method.md", "docs/tutorials/own_domain.md")
    ]
    assert lengths[0] <= 10 and lengths[1] <= 15 and lengths[2] <= 60


@pytest.mark.slow
def test_a_domain_works_from_a_script_a_module_and_a_cell_and_an_edit_is_detected(tmp_path):
    expected = ccea.Campaign(make_convoy(), None, ccea.CCEA(generations=3), 1).run(tmp_path / "cell").final["score"][0]
    for location, files in {
        "script": {"main.py": CONVOY_SOURCE + CAMPAIGN},
        "module": {"convoy.py": CONVOY_SOURCE, "main.py": "from convoy import Convoy" + CAMPAIGN},
    }.items():
        (directory := tmp_path / location).mkdir()
        for name, text in files.items():
            (directory / name).write_text(text)
        assert float(run_python("-B", "main.py", cwd=directory).stdout) == expected
        edited_path = directory / next(iter(files))
        edited_path.write_text("# A comment does not change the fingerprint.\n" + edited_path.read_text())
        assert float(run_python("-B", "main.py", cwd=directory).stdout) == expected
        edited_path.write_text(edited_path.read_text().replace("speed = 0.5", "speed = 0.1"))
        assert "other code or data" in run_python("-B", "main.py", cwd=directory, check=False).stderr
    assert "Convoy" in ccea.Results.load(tmp_path / "module" / "out").report().read_text()  # without its code
    assert ccea.CCEA(generations=3).run(make_convoy("speed = 0.5", "speed = 0.1")).score != expected


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("speed = 0.5 if ship[X] > 0 else 0.1", "Write where"),
        ("speed = 0.5 if ship[X] else 0.1", "Write where"),
        ("speed = where(ship[X] > 0 and ship[Y] > 0, 1, 2)", "Write where"),
        ("speed = ship[X] ** 2", r"Write x \* x"),
        ("speed = math.sqrt(ship[X])", "those of domains.lanes"),
        ("speed = np.sqrt(ship[X])", "those of domains.lanes"),
        ("speed = ship[int(ship[X])]", "Use floor"),
        ("speed = ship[ship[X]]", "lookup"),
        ("speed = (ship[X] > 0) * 2.0", "gives a mask"),
        ("speed = np.zeros(3)[0]", "cannot make arrays"),
        ("speed = helper(ship[X])", "needs @kernel"),
    ],
)
def test_an_unsupported_operation_names_the_line_and_the_remedy(line, advice):
    domain = make_convoy("speed = 0.5 / length(ship[X], ship[Y])", line)
    type(domain.world(0)).step.__globals__.update(math=__import__("math"), np=__import__("numpy"), helper=lambda x: x)
    with pytest.raises(KernelError, match=advice) as error:
        ccea.rollout(domain, domains.ConstantAction())
    assert line in str(error.value) and "line 26, in step" in str(error.value) and len(str(error.value)) < 400


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("inputs=2", "inputs=1", "outside its array"),
        ("inputs=2", "inputs=3", "observe must write"),
        ("return False", "return None", "step must return"),
        (", stochastic=True", "", "stochastic=True"),
        ("presence.at(row, guard)", "1.0", "ignores the presence"),
        ("stochastic=True", "stochastic=True, useful_clones=0", "useful_clones"),
        ("min(near / self.needed, 1.0)", "1.0 / (near - 0.5 - 0.5 * (row > 1))", "not finite"),
        (
            STEP_RETURN_TO_SCORE_LOOP,
            STEP_RETURN_TO_SCORE_LOOP.replace("False", "ship[X] > 3.0").replace("0.0", "len(record.path)"),
            r"len\(record.path\)",
        ),
        (
            "\n\nclass Convoy(",
            "\n    def marginals(self, record, presence, out, changes):\n        self.score(record, presence, "
            "out)\n\n\nclass Convoy(",
            "marginals disagrees",
        ),
    ],
)
def test_check_domain_finds_each_fault(old, new, message):
    with pytest.raises(DomainError, match=message):
        check_domain(make_convoy(old, new))


BUILT_IN = [
    domains.underwater(),
    domains.LeaderFollower(steps=30),
    domains.Shepherding(sheep=9, steps=30),
    domains.LAssembly(steps=30),
    domains.GaussianSqueeze(agents=5),
    domains.Beach(agents=9, minority=0.3),
    domains.FlagCollection(),
    Tug(noise=0.5),
]


@pytest.mark.parametrize("domain", BUILT_IN, ids=lambda domain: type(domain).__name__)
def test_every_domain_satisfies_the_contract_and_exports_to_pettingzoo(domain):
    from pettingzoo.test import parallel_api_test, parallel_seed_test

    check_domain(domain)
    parallel_api_test(ccea.to_pettingzoo(domain), 250)
    parallel_seed_test(lambda: ccea.to_pettingzoo(domain))
    team, env, total = make_random_team(domain), ccea.to_pettingzoo(domain), 0.0
    observations, _ = env.reset(seed=0, options={"test_episode": 0})
    while env.agents:
        observations, rewards, *_ = env.step(dict(zip(env.agents, team.act(list(observations.values())), strict=True)))
        total += rewards["agent_0"]
    assert total == pytest.approx(ccea.rollout(domain, team).score, abs=1e-4)
