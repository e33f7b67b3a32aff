"""One recording and one supervision, as Lhotse's manifests have them."""

RECORDING = {"id": "r", "sources": [{"type": "file", "channels": [0], "source": "r.wav"}]}
SUPERVISION = {
    **{"id": "u1", "recording_id": "r", "start": 0.5, "duration": 1, "channel": 0},
    **{"text": "GO ON", "speaker": "s1"},
}
