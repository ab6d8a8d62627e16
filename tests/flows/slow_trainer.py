"""Stands in for `wildnav-model train`: it breaks down once, and when resumed goes on for ever with a child."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

run = Path(next(word for word in sys.argv if word.startswith("--out=")).removeprefix("--out="))
if not run.exists():
    run.mkdir()
    (run / "run.json").write_text(json.dumps({"finished": False}))
    sys.exit("the GPU fell off the bus")
assert "--resume" in sys.argv
rank = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1000)"])
print(f"resumed at 100% by {os.getpid()} {rank.pid}")
time.sleep(1000)
