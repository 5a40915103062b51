import json

from PIL import Image

from support import run_command


def test_demo_reports_what_its_files_show():
    output = run_command("demo").stdout
    report = json.loads(run_command("evaluate fewpoint-demo/labelled.laz fewpoint-demo/truth.laz --json").stdout)
    assert report["miou"] > 85 and f"mIoU {report['miou']:.1f}" in output
    assert Image.open("fewpoint-demo/demo.png").width > 1000
