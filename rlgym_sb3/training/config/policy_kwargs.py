"""Checks `policy_kwargs` against the policy's own arguments."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from rlgym_sb3.common.errors import UsageError, unknown_name
from rlgym_sb3.training.config.references import resolve
from rlgym_sb3.training.config.values import Arguments, Count, Finite, Fraction, Positive, Steps, check, unpack

_Layers = Annotated[list[Count], Field(max_length=100)]
_KEYS_OF_KIND: list[tuple[Any, str]] = [
    (bool, "ortho_init use_sde full_std use_expln squash_output share_features_extractor normalize_images"),
    (bool, "shared_lstm enable_critic_lstm batch_norm"),
    (Count, "n_critics n_quantiles lstm_hidden_size n_lstm_layers"),
    (Steps, "renorm_warmup_steps"),
    (Finite, "log_std_init clip_mean"),
    (Fraction, "batch_norm_momentum"),
    (Positive, "batch_norm_eps"),
    (str, "activation_fn features_extractor_class optimizer_class"),
    (Arguments, "features_extractor_kwargs optimizer_kwargs lstm_kwargs"),
    (_Layers, "net_arch"),
]
_KINDS: dict[str, TypeAdapter[Any]] = {key: TypeAdapter(kind) for kind, keys in _KEYS_OF_KIND for key in keys.split()}
_LAYERS_BY_NETWORK: TypeAdapter[Any] = TypeAdapter(dict[Literal["pi", "vf", "qf"], _Layers])


def checked_policy_kwargs(written: Any, known: Sequence[str] | None) -> Any:
    """:param known: None for a user's own policy, which may take anything."""
    path = "policy_kwargs"
    try:
        if not isinstance(content := unpack(written), dict):
            return content  # for the schema to refuse
        checked = dict(content)
        for key in content:
            if known is not None and key not in known:
                raise ValueError(unknown_name("key", key, known))
        for key in content.keys() & _KINDS.keys():
            path = f"policy_kwargs.{key}"
            checked[key] = _checked(key, content[key], known or ())
    except ValueError as error:
        raise UsageError(str(error), key=path) from None
    return checked


def _checked(key: str, value: Any, known: Sequence[str]) -> Any:
    if key == "net_arch" and isinstance(value, dict):
        networks = ["pi", "qf" if "n_critics" in known else "vf"]
        # SB3 would take a misspelt network for one without layers.
        if known and (value.keys() != set(networks) or not {"n_critics", "ortho_init"} & set(known)):
            raise ValueError(f"should be a list of sizes or, for an actor and a critic, one for each of {networks}")
        return check(_LAYERS_BY_NETWORK, value)
    value = check(_KINDS[key], value)
    # A user's module may not be there yet, but torch is.
    if isinstance(value, str) and ":" not in value and ("." not in value or value.startswith(("nn.", "th.", "torch."))):
        resolve(value)
    return value
