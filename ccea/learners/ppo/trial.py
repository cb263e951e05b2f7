"""One run of PPO. Each generation starts new episodes and reseeds the generators, so that a run can resume."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.running_mean_std import RunningMeanStd

from ccea.files import Arrays, select_by_prefix
from ccea.learners.best_team import BestTeamTracker
from ccea.learners.contract import Trial
from ccea.learners.ppo.buffer import EpisodeBuffer
from ccea.policies.dense import Dense
from ccea.policies.team import Team
from ccea.rollouts.vector_episodes import VectorEpisodes
from domains import Domain
from domains.engine.streams import EpisodeKeyStream, Purpose, seed_global_generators
from domains.lanes import Floats
from fitness_shaping import Shaping

#: The actor is validated after each of the first 10 generations, and then after every 10th.
_VALIDATION_PERIOD = 10
#: A continuous action is the tanh of the actor's output, as in a `Team`. In float32, tanh(10) is 1.
_MAX_OUTPUT = 10.0
#: The bound on a normalized reward, and the constant added to the variance, as in Stable-Baselines3's `VecNormalize`.
_MAX_REWARD, _VARIANCE_EPSILON = 10.0, 1e-8


class PpoTrial(Trial):
    """The state of a run of `PPO`. For Stable-Baselines3, each agent of each copy is one environment."""

    #: A `PPO`.
    learner: Any

    def __init__(self, learner: Any, form: Dense, domain: Domain, shaping: Shaping, seed: int, threads: int) -> None:
        super().__init__(learner, domain, shaping, seed, threads)
        self._spec = spec = domain.spec
        #: A discrete actor may score higher if it samples its actions, as in training. Validation selects the form.
        self._forms = [form, form.replace(samples=True)] if spec.discrete else [form]
        self._episodes = VectorEpisodes(domain, shaping, seed, learner.copies, learner.discount)
        self._agent_codes = np.tile(np.eye(spec.agents, dtype=np.float32), (learner.copies, 1, 1))
        self._return_statistics = RunningMeanStd()
        with self._seed_generators():
            self._model = self._make_model()
        self._best_genomes, self._best_form_index = self._extract_genomes(), 0
        self._best_tracker = BestTeamTracker()

    def _make_model(self) -> Any:
        """Return a model without an environment. `collect_episodes` fills its rollout buffer."""
        learner, spec = self.learner, self._spec
        model = stable_baselines3.PPO(
            "MlpPolicy",
            None,
            learning_rate=learner.learning_rate,
            n_steps=1,
            n_epochs=learner.epochs,
            gamma=learner.discount,
            gae_lambda=learner.trace_decay,
            clip_range=learner.clip,
            ent_coef=learner.entropy_weight,
            policy_kwargs={"net_arch": list(self._forms[0].hidden)},
            device="cpu",
            _init_setup_model=False,
        )
        model.n_envs = learner.copies * spec.agents
        model.observation_space = Box(-np.inf, np.inf, (spec.inputs + spec.agents,))
        model.action_space = (
            Discrete(spec.outputs) if spec.discrete else Box(-_MAX_OUTPUT, _MAX_OUTPUT, (spec.outputs,))
        )
        model._setup_model()
        model.set_logger(Logger(None, []))
        return model

    @contextmanager
    def _seed_generators(self) -> Iterator[None]:
        """Seed the global generators, and limit torch to one thread, since parallel sums are not reproducible."""
        seed, thread_count = int(self.random().integers(2**32)), torch.get_num_threads()
        with seed_global_generators(seed), torch.random.fork_rng([]):
            torch.manual_seed(seed)
            torch.set_num_threads(1)
            try:
                yield
            finally:
                torch.set_num_threads(thread_count)

    def _make_network_inputs(self, observations: Floats) -> Floats:
        """Return each agent's transformed observation and one-hot index: (copies * agents, inputs + agents)."""
        inputs = np.concatenate([self._forms[0].prepared(observations), self._agent_codes], 2)
        return inputs.reshape(-1, inputs.shape[2])

    def _normalize_rewards(self, rewards: Floats, running_returns: Any) -> Floats:
        """Add `running_returns` to the statistics, and divide `rewards` by the standard deviation of all returns."""
        self._return_statistics.update(running_returns)
        deviation = np.sqrt(self._return_statistics.var + _VARIANCE_EPSILON)
        return np.clip(rewards / deviation, -_MAX_REWARD, _MAX_REWARD).astype(np.float32)

    @torch.no_grad()
    def collect_episodes(self) -> EpisodeBuffer:
        """Run one training episode in each copy, and return the steps with their advantages."""
        learner, spec, episodes, model = self.learner, self._spec, self._episodes, self._model
        model.policy.set_training_mode(False)
        episodes.generation = self.generation
        keys = EpisodeKeyStream(self.seed, Purpose.TRAINING).generate_keys(learner.copies, self.generation)
        inputs = self._make_network_inputs(episodes.reset(np.arange(learner.copies), keys))
        running_returns, steps = np.zeros(model.n_envs), []
        while episodes.running.any():
            is_running = episodes.running.repeat(spec.agents)
            inputs[~is_running] = 0  # the observations of a finished copy need not be finite
            outputs, values, log_probabilities = model.policy(torch.as_tensor(inputs))
            actions = outputs.numpy().astype(np.float32).reshape(learner.copies, spec.agents, -1)
            transition = episodes.step(actions if spec.discrete else np.tanh(actions))
            next_inputs = self._make_network_inputs(transition.observations)
            running_returns = learner.discount * running_returns + transition.rewards.ravel()
            rewards = self._normalize_rewards(transition.rewards.ravel(), running_returns[is_running])
            if (is_truncated := transition.truncated.repeat(spec.agents)).any():
                final_values = model.policy.predict_values(torch.as_tensor(next_inputs[is_truncated]))
                rewards[is_truncated] += learner.discount * final_values.numpy().ravel()
            steps.append((inputs, outputs.numpy(), rewards, ~is_running, values, log_probabilities))
            inputs = next_inputs
        buffer = EpisodeBuffer(
            len(steps),
            model.observation_space,
            model.action_space,
            device="cpu",
            gae_lambda=learner.trace_decay,
            gamma=learner.discount,
            n_envs=model.n_envs,
            minibatch_count=learner.minibatches,
        )
        for step in steps:
            buffer.add(*step)
        buffer.compute_returns_and_advantage(torch.zeros(model.n_envs), dones=np.ones(model.n_envs))
        return buffer

    def _extract_genomes(self) -> Floats:
        """Return the actor's weights for each agent. Those of its one-hot index are added to the first biases."""
        policy, input_count = self._model.policy, self._spec.inputs
        linear_layers = [*policy.mlp_extractor.policy_net[::2], policy.action_net]
        (first_weights, first_biases), *later_layers = [
            (layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in linear_layers
        ]
        shared_genes = [np.column_stack([biases, weights]).ravel() for weights, biases in later_layers]
        first_layers = [
            np.column_stack([first_biases + index_weights, first_weights[:, :input_count]])
            for index_weights in first_weights[:, input_count:].T
        ]
        return np.array([np.concatenate([layer.ravel(), *shared_genes]) for layer in first_layers])

    def _make_team(self, genomes: Floats, form_index: int) -> Team:
        return Team.of(self._forms[form_index], genomes, self.domain, self.seed)

    def learn(self) -> bool:
        with self._seed_generators():
            self._model.rollout_buffer = self.collect_episodes()
            self._model.train()
        for name in dict.fromkeys(self.learner.traces):
            self.record(name, self._model.logger.name_to_value[f"train/{name}"])
        self.rollouts += self.learner.copies
        self.note_fitness(self._model.rollout_buffer.rewards)
        generation_count = self.generation + 1
        if generation_count > _VALIDATION_PERIOD and generation_count % _VALIDATION_PERIOD:
            return False
        genomes = self._extract_genomes()
        form_indices = list(reversed(range(len(self._forms))))  # the deterministic form is last, so it wins a tie
        scores = self.validate([self._make_team(genomes, form_index) for form_index in form_indices])
        index = self._best_tracker.select_replacement(scores, form_indices.index(self._best_form_index))
        if index is None:
            return False
        self._best_genomes, self._best_form_index = genomes, form_indices[index]
        return True

    @property
    def team(self) -> Team:
        return self._make_team(self._best_genomes, self._best_form_index)

    @property
    def last_team(self) -> Team:
        return self._make_team(self._extract_genomes(), self._best_form_index)

    def state(self) -> Arrays:
        policy, statistics = self._model.policy, self._return_statistics
        arrays: Arrays = {f"weights.{name}": values.numpy().copy() for name, values in policy.state_dict().items()}
        for index, moments in policy.optimizer.state_dict()["state"].items():
            arrays |= {f"adam.{index}.{name}": values.numpy().copy() for name, values in moments.items()}
        arrays["returns"] = np.array([statistics.mean, statistics.var, statistics.count])
        arrays["best"] = self._best_genomes
        arrays["picked"] = np.array([self._best_form_index, self._best_tracker.score])
        return arrays

    def load_state(self, arrays: Arrays) -> None:
        def load_tensors(prefix: str) -> dict[str, Any]:
            return {name: torch.tensor(values) for name, values in select_by_prefix(prefix, arrays).items()}

        policy, statistics = self._model.policy, self._return_statistics
        policy.load_state_dict(load_tensors("weights."))
        moments = {index: load_tensors(f"adam.{index}.") for index, _ in enumerate(policy.parameters())}
        policy.optimizer.load_state_dict(policy.optimizer.state_dict() | {"state": moments})
        statistics.mean, statistics.var, statistics.count = arrays["returns"]
        self._best_genomes = arrays["best"].copy()
        self._best_form_index, self._best_tracker.score = int(arrays["picked"][0]), float(arrays["picked"][1])
