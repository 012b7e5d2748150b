"""What a shell does to a graph that is not quoted."""

from phylocause.graphs.errors import InputError


def whole_graph(text: str) -> str:
    if text.rstrip().endswith("-"):
        raise InputError(f'The graph ends at "{text}". Put it in quotes, or the shell takes ">" to mean a file.')
    return text
