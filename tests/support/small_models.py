"""Small Keras models with random weights."""

from tfasr.config import EncoderConfig, FrontendConfig
from tfasr.frontend.frontend import Frontend
from tfasr.models import Head
from tfasr.models._speech_model import SpeechModel
from tfasr.units import Characters, Phones

FRONTEND = Frontend(
    FrontendConfig(sample_rate=8000, num_mel_bins=6, normalization="global"),
    (15.0,) * 6,
    (3.0,) * 6,
)
SMALL = {"num_layers": 3, "num_units": 10, "strides": (2, 3), "input_kernel_size": 4, "dropout": 0}
ENCODERS = [
    EncoderConfig(encoder=kind, causal=causal, **SMALL)
    for kind in ("conv", "gru")
    for causal in (False, True)
]


def new_model(config, frontend=FRONTEND, **options):
    phones = Head(Phones("ABC"), tap="middle", isolate=config.isolate_phone_layers)
    return SpeechModel(
        frontend, config, {"text": Head(Characters("a ")), "phones": phones}, **options
    )
