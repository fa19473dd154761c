"""Hart, Hook and Dawes, "Embedding and approximation theorems for echo state networks".

Numbers of definitions and theorems in this package are theirs.
"""

from .approximation import Conjugacy, Hyperbolicity, conjugacy, hyperbolicity
from .constructions import block_reservoir, contracting, draws_needed, shift_reservoir
from .contraction import (
    Synchronization,
    Verdict,
    conditional_exponents,
    inverse_norm,
    synchronization,
)
from .equilibria import Equilibrium, Match, equilibria, match_equilibria
from .family import Image, convergence, derivative_bound, echo_state_map, image
from .immersion import Embedding, check_embedding, pass_rate
from .listener import Listener, driven_states
from .trust import ModelSpectrum, Trust, exponents_along, lyapunov, trust

__all__ = [
    "Conjugacy", "Embedding", "Equilibrium", "Hyperbolicity", "Image", "Listener", "Match",
    "ModelSpectrum", "Synchronization", "Trust", "Verdict", "block_reservoir", "check_embedding",
    "conditional_exponents", "conjugacy", "contracting", "convergence", "derivative_bound",
    "draws_needed", "driven_states", "echo_state_map", "equilibria", "exponents_along",
    "hyperbolicity", "image", "inverse_norm", "lyapunov", "match_equilibria", "pass_rate",
    "shift_reservoir", "synchronization", "trust",
]  # fmt: skip
