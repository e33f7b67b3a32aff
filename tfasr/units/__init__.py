"""What the classes of a head stand for. Nothing here imports TensorFlow."""

from tfasr.units._kinds import Characters, ExternalClasses, Phones
from tfasr.units._subwords import Subwords
from tfasr.units._tokens import Tokens
from tfasr.units._units import Units

__all__ = ["Characters", "ExternalClasses", "Phones", "Subwords", "Tokens", "Units"]
