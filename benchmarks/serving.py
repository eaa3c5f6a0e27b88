"""The exported model beside the tracer: python benchmarks/serving.py [DATA]

Each side starts in a fresh process, and is timed from its launch to its first prediction. It then
predicts and takes in 1,000 of the log's answers as one student's. The exported side is the client
of docs/serving.md. Models train for one epoch, since their weights do not change the work.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import deepirt
from common import header, row

MODELS = ["practice_irt", "monotone_irt", "deep_irt", "dkt"]
PAGE = Path(__file__).parents[1] / "docs" / "serving.md"
STARTS = {
    "tracer": "import deepirt; student = deepirt.load('run').student()",
    "ONNX": "import exported_student as e; student = e.Student(e.Model('exported'))",
}
WORK = """
import json, time
answers = json.load(open("answers.json"))
student.predict(answers[0][0])
print(flush=True)
chances = []
start = time.perf_counter()
for item, skills, correct in answers:
    chances.append(student.predict(item, skills))
    student.update(item, skills, correct)
seconds = (time.perf_counter() - start) / len(answers)
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
print(json.dumps({"step": seconds, "peak": peak, "chances": chances}))
"""


def serve(start: str, folder: Path) -> dict:
    launched = time.perf_counter()
    command = [sys.executable, "-c", start + WORK]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        first = time.perf_counter() - launched
        return json.load(process.stdout) | {"first": first}


def main(data: str, scratch: Path) -> None:
    client = re.search(r"^# exported_student.py\n(.*?)^```", PAGE.read_text(), re.S | re.M)[1]
    answers = deepirt.dataset(data)[["item", "skills", "correct"]].head(1000)
    header(
        data,
        "first answer, s",
        "the tracer's",
        "peak, MB",
        "the tracer's",
        "predict and update, ms",
        "the tracer's",
        "largest gap",
    )
    for model in MODELS:
        folder = scratch / model
        settings = {"data": data, "trainer.max_epochs": 1, "trainer.enable_progress_bar": False}
        tracer = deepirt.fit(None, model, settings | {"logger": "csv"}, folder / "run")
        deepirt.export(tracer, folder / "exported")
        (folder / "exported_student.py").write_text(client)
        answers.to_json(folder / "answers.json", orient="values")
        ours = serve(STARTS["ONNX"], folder)
        theirs = serve(STARTS["tracer"], folder)
        gap = np.abs(np.subtract(ours["chances"], theirs["chances"])).max()
        row(
            model,
            ours["first"],
            theirs["first"],
            ours["peak"],
            theirs["peak"],
            1000 * ours["step"],
            1000 * theirs["step"],
            float(gap),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else "assist2009", Path(scratch))
