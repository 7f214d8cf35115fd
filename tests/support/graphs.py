"""Small TensorFlow graphs, written field by field."""

FLOAT, DOUBLE, INT32, STRING = 1, 2, 3, 7


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def node(operator, **attributes):
    """An attribute is a type's number, a list of them, a function's name, or an encoded AttrValue."""

    def encoded(value):
        if isinstance(value, int):
            return field(6, value)
        if isinstance(value, list):
            return field(1, field(6, b"".join(map(varint, value))))
        return field(10, field(1, value)) if isinstance(value, str) else value

    entries = (field(5, field(1, name) + field(2, encoded(value))) for name, value in attributes.items())
    return field(1, "name") + field(2, operator) + b"".join(entries)


def graph(*nodes, **functions):
    """A GraphDef. Each function is a list of nodes."""
    bodies = (
        field(1, field(1, name)) + b"".join(field(3, n) for n in body) for name, body in functions.items()
    )
    return b"".join(field(1, each) for each in nodes) + field(2, b"".join(field(1, body) for body in bodies))


def frozen(path, *nodes, **functions):
    path.write_bytes(graph(*nodes, **functions))
    return str(path)


def saved_model(folder, *graphs):
    folder.mkdir()
    (folder / "saved_model.pb").write_bytes(
        field(1, 1) + b"".join(field(2, field(2, each)) for each in graphs)
    )
    return str(folder)
