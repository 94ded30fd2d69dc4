"""Small records, and ways to look at what they became."""


def chat(text="Hi", **fields):
    return {"messages": [{"role": "user", "content": text}], **fields}


def messages(imported):
    return [node.message for node in imported.transcript.nodes]


def active(imported):
    """Role and text along the active branch."""
    path, index = [], imported.transcript.head
    while index is not None:
        node = imported.transcript.nodes[index]
        path.append((node.message["role"], node.message["content"]))
        index = node.parent
    return path[::-1]
