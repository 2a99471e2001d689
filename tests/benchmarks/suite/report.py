from tests.benchmarks.suite.interfaces import INTERFACES

LINEAR, STEADY = 15, 3
"""How many times dearer ten times the size may be, noise included: where the job grows, and where not."""


def grows_too_fast(feature, usual, tenfold):
    return tenfold > usual * (STEADY if feature.steady else LINEAR)


def table(costs):
    """Markdown, from each feature's milliseconds by interface, as (usual, ten times)."""
    rows = [["Feature", "Usual size", *INTERFACES], ["---"] * (2 + len(INTERFACES))]
    for feature, row in costs.items():
        cells = [_cell(feature, *row[interface]) if interface in row else "" for interface in INTERFACES]
        rows.append([f"`{feature.name}`: {feature.does}", f"{feature.usual:,} {feature.of}", *cells])
    legend = "Milliseconds at the usual size / at ten times that. Bold: the cost grows faster than the job."
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", legend])


def _cell(feature, usual, tenfold):
    text = " / ".join(f"{cost:,.{int(cost < 10)}f}" for cost in (usual, tenfold))
    return f"**{text}**" if grows_too_fast(feature, usual, tenfold) else text
