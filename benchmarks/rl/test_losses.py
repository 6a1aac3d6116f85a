"""TorchRL's loss modules on small networks: the forward pass alone, and with the backward pass."""

from collections.abc import Callable
from functools import partial

import pytest

from opbench import Op

from . import loss_checks as checks
from .agent import Agent
from .loss_checks import discrete_transitions, trajectories, transitions

ALPHA = 0.2  # At the default of 1 its logarithm is zero, and so is the temperature's loss.


def timing(build: Callable, *, backward: bool):
    def factory(torch, weights, *, device):
        from tensordict import TensorDict
        from torchrl import objectives

        torch.manual_seed(0)  # TorchRL draws the members of an ensemble.
        agent = Agent(weights, device)
        loss = build(objectives, agent)
        if any(name.startswith("target_") for name, _ in loss.named_children()):
            objectives.SoftUpdate(loss, tau=0.005)  # Or the loss warns that nothing updates its targets.
        trained = {
            agent.names.get(id(parameter), name): parameter
            for name, parameter in loss.named_parameters()
            if parameter.requires_grad
        }
        parameters = list(trained.values())

        def evaluate(batch):
            # Losses write into their input, so each call gets a new container of the same tensors.
            output = loss(TensorDict(batch, batch["observation"].shape[:-1], device=device))
            terms = {name: term for name, term in output.items() if name.startswith("loss")}
            gradients = torch.autograd.grad(sum(terms.values()), parameters) if backward else ()
            return {"terms": terms, "gradients": dict(zip(trained, gradients, strict=backward))}

        return evaluate

    return factory


def implement(op: Op, build: Callable, prefix: str = "") -> None:
    for variant in ("forward", "backward"):
        register = op.implement("torch", variant=prefix + variant, modes="eager", requires="torchrl")
        register(timing(build, backward=variant == "backward"))


def loss(inputs: Callable, closed_form: checks.ClosedForm | None = None) -> Callable[[Callable], Op]:
    """Turns a function that builds a loss module into the op of the same name."""

    def declare(build: Callable) -> Op:
        check = partial(checks.check_loss, closed_form=closed_form)
        op = Op(build.__name__, inputs=inputs, check=check, sizes=(), full_sizes=(128,), dtypes="float32")
        implement(op, build)
        return op

    return declare


@loss(discrete_transitions, checks.dqn)
def loss_dqn(objectives, agent):
    return objectives.DQNLoss(agent.greedy_actor(), action_space="one-hot")


@loss(transitions, checks.ddpg)
def loss_ddpg(objectives, agent):
    return objectives.DDPGLoss(agent.deterministic_actor(), agent.q_value())


@loss(transitions)
def loss_sac(objectives, agent):
    actor = agent.gaussian_actor(squashed=True)
    return objectives.SACLoss(
        actor, agent.q_value(), num_qvalue_nets=2, alpha_init=ALPHA, action_spec=agent.action_spec
    )


def redq(module: type, agent: Agent):
    actor = agent.gaussian_actor(squashed=True)
    return module(actor, agent.q_value(), num_qvalue_nets=10, sub_sample_len=2, action_spec=agent.action_spec)


@loss(transitions)
def loss_redq(objectives, agent):
    return redq(objectives.REDQLoss, agent)


def deprecated_redq(objectives, agent):
    gone = "this TorchRL no longer ships REDQLoss_deprecated"
    deprecated = pytest.importorskip("torchrl.objectives.deprecated", reason=gone)
    return redq(getattr(deprecated, "REDQLoss_deprecated", None) or pytest.skip(gone), agent)


implement(loss_redq, deprecated_redq, prefix="deprecated_")


@loss(transitions)
def loss_td3(objectives, agent):
    actor = agent.deterministic_actor()
    return objectives.TD3Loss(actor, agent.q_value(), num_qvalue_nets=2, action_spec=agent.action_spec)


@loss(transitions)
def loss_cql(objectives, agent):
    actor = agent.gaussian_actor(squashed=True)
    return objectives.CQLLoss(
        actor, agent.q_value(), num_random=10, alpha_init=ALPHA, action_spec=agent.action_spec
    )


@loss(trajectories, checks.a2c)
def loss_a2c(objectives, agent):
    actor = agent.gaussian_actor(squashed=False)
    return objectives.A2CLoss(actor, agent.value(), entropy_coeff=checks.ENTROPY_BONUS)


@loss(trajectories, checks.ppo)
def loss_ppo(objectives, agent):
    actor = agent.gaussian_actor(squashed=False)
    return objectives.ClipPPOLoss(
        actor, agent.value(), clip_epsilon=checks.CLIP, entropy_coeff=checks.ENTROPY_BONUS
    )


@loss(trajectories, checks.reinforce)
def loss_reinforce(objectives, agent):
    return objectives.ReinforceLoss(agent.gaussian_actor(squashed=False), agent.value())


@loss(trajectories)
def loss_iql(objectives, agent):
    return objectives.IQLLoss(agent.gaussian_actor(squashed=True), agent.q_value(), agent.value())


test_loss_dqn = loss_dqn.test()
test_loss_ddpg = loss_ddpg.test()
test_loss_sac = loss_sac.test()
test_loss_redq = loss_redq.test()
test_loss_td3 = loss_td3.test()
test_loss_cql = loss_cql.test()
test_loss_a2c = loss_a2c.test()
test_loss_ppo = loss_ppo.test()
test_loss_reinforce = loss_reinforce.test()
test_loss_iql = loss_iql.test()
