"""Runs pymicro-wakeword on speech: wake_words.py LIBRARY WAV...

Prints, as JSON, the Lite libraries that were loaded and each model's highest probability for each file. With an
empty LIBRARY the package takes the one that it bundles.
"""

import json
import sys
import wave
from pathlib import Path

import numpy as np
from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model


def samples(path):
    """At 16 kHz, with a second of silence on both sides."""
    with wave.open(path) as sound:
        raw, rate = np.frombuffer(sound.readframes(sound.getnframes()), np.int16), sound.getframerate()
    resampled = np.interp(np.arange(0, len(raw), rate / 16000), np.arange(len(raw)), raw)
    return np.pad(resampled, 16000).astype(np.int16).tobytes()


def highest(model, audio):
    detector = MicroWakeWord.from_builtin(model, libtensorflowlite_c_path=sys.argv[1] or None)
    return max(map(detector.process_streaming_prob, MicroWakeWordFeatures().process_streaming(audio)))


heard = {
    Path(path).stem: {model.value: highest(model, samples(path)) for model in Model} for path in sys.argv[2:]
}
maps = Path("/proc/self/maps").read_text().splitlines()
loaded = sorted({line.split(maxsplit=5)[-1] for line in maps if "libtensorflowlite_c" in line})
print(json.dumps({"loaded": loaded, "heard": heard}))
