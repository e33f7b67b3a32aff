"""What the classes of a head stand for. Nothing here imports TensorFlow."""

from tfasr.units._subwords import Subwords
from tfasr.units.kinds import Characters, ExternalClasses, Phones
from tfasr.units.tokens import Tokens
from tfasr.units.units import Units

__all__ = ["Characters", "ExternalClasses", "Phones", "Subwords", "Tokens", "Units"]
