"""`[topology] file`, through the real daemon."""

import re
import shutil

from harness import ROOT
from harness.wire import reload

FILES = ROOT / "tests" / "topology"


def test_a_reload_reads_the_files_again_and_refuses_a_bad_one(daemon, tmp_path):
    plan = tmp_path / "cabling plan.csv"
    plan.write_bytes((FILES / "plan.csv").read_text().replace(",", "\t").encode("utf-16"))
    host = daemon(config=f"[topology]\nfile = {FILES}/ibnetdiscover.txt, {FILES}/dump_fts.txt\n"
                         f"file = {plan}\n")

    def kinds():
        return host.api.get("/v1/topology").expect(200)["file"]["kinds"]

    assert kinds() == ["ibnetdiscover", "dump_fts", "plan"]
    plan.write_text("host,device,switch\nnode1,mlx5_0,leaf1\n,mlx5_1,leaf2\n")
    assert re.match(f"not reloaded.*topology file {re.escape(str(plan))}: line 3: .*merged",
                    reload(host))
    plan.unlink()
    assert "cannot be read: No such file" in reload(host)
    assert kinds() == ["ibnetdiscover", "dump_fts", "plan"]
    shutil.copy(FILES / "topology.yaml", plan)
    assert reload(host).startswith("reloaded")
    assert kinds() == ["ibnetdiscover", "dump_fts", "topology.yaml"]
