"""What a bad disk or a careless hand does to a file. `where` is a share of its length."""


def delete(file, _where):
    file.unlink()


def cut(file, where):
    data = file.read_bytes()
    file.write_bytes(data[: int(where * len(data))])


def flip(file, where):
    data = bytearray(file.read_bytes())
    if data:
        place, bit = divmod(int(where * 8 * len(data)), 8)
        data[place] ^= 1 << bit
    file.write_bytes(data)


HARMS = [delete, cut, flip]
