version: 1
imports:
  - librosa.beat
  - librosa.core.audio
  - librosa.core.pitch
  - librosa.util.utils
libraries:
  librosa: "0.11.0"
