"""Draws docs/speed.svg from the first table of docs/performance.md: `python bench/chart.py`."""

import re

import matplotlib.pyplot as plt
from harness import ROOT

INK, BAR = "#24292f", "#2f6fb3"


def headline() -> list[tuple[str, float]]:
    page = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.+?) \| (.+?) \| ([\d.]+)x \|", page.split("\n## ")[1], re.MULTILINE)
    return [(f"{ours}\nagainst {peer}".replace("`", ""), float(ratio)) for ours, peer, ratio in rows]


if __name__ == "__main__":
    labels, ratios = zip(*reversed(headline()), strict=True)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "canonid", "font.size": 9, "text.color": INK})
    figure, axes = plt.subplots(figsize=(8, 0.5 * len(labels) + 0.8), layout="constrained")
    axes.bar_label(axes.barh(labels, ratios, color=BAR, height=0.55), fmt="%.1fx", padding=4)
    axes.margins(x=0.1)
    axes.axvline(1, color=INK, linewidth=0.8, linestyle=":")
    axes.set_xlabel("Times the fastest peer (geometric mean)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs" / "speed.svg", metadata={"Date": None, "Creator": None})
