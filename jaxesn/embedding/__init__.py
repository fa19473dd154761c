"""Hart, Hook and Dawes, "Embedding and approximation theorems for echo state networks".

Numbers of definitions and theorems in this package are theirs. The measures of their Section 3 are
in `jaxesn.analysis`, since they serve any map; those that the theory builds on are listed here too.
"""

from ..analysis import (
    Equilibrium,
    Listener,
    ModelSpectrum,
    Trust,
    conditional_exponents,
    driven_states,
    exponents_along,
    trust,
)
from .approximation import Conjugacy, Hyperbolicity, conjugacy, hyperbolicity
from .constructions import block_reservoir, contracting, draws_needed, shift_reservoir
from .contraction import (
    Synchronization,
    Verdict,
    inverse_norm,
    synchronization,
)
from .family import Image, convergence, derivative_bound, echo_state_map, image
from .immersion import Embedding, check_embedding, pass_rate
from .matching import Match, match_equilibria

__all__ = [
    "Conjugacy",
    "Embedding",
    "Equilibrium",
    "Hyperbolicity",
    "Image",
    "Listener",
    "Match",
    "ModelSpectrum",
    "Synchronization",
    "Trust",
    "Verdict",
    "block_reservoir",
    "check_embedding",
    "conditional_exponents",
    "conjugacy",
    "contracting",
    "convergence",
    "derivative_bound",
    "draws_needed",
    "driven_states",
    "echo_state_map",
    "exponents_along",
    "hyperbolicity",
    "image",
    "inverse_norm",
    "match_equilibria",
    "pass_rate",
    "shift_reservoir",
    "synchronization",
    "trust",
]
