"""Reading a model so that its weights stay on disk until each is wanted."""

import math
import mmap
import os
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, SparseTensorProto, TensorProto, numpy_helper

import tilewright as tw

from .elements import Array, carrier_of, name_of, numpy_type

Source = str | os.PathLike[str] | bytes | ModelProto

# By onnx.proto's field numbers: the ways from a model down to a tensor's raw_data.
_FIELDS = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {9: "raw_data"},
}
_LARGE_BYTES = 4096
_PACKED_BITS = {"INT2": 2, "INT4": 4, "FLOAT4": 4, "FLOAT6": 6}


def _read_varint(data: mmap.mmap, at: int, end: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : min(at + 10, end)]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise DecodeError(f"the number at byte {at} does not end")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _external(location: str, offset: int, length: int) -> bytes:
    fields = TensorProto(data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        fields.external_data.add(key=key, value=str(value))
    return bytes(fields.SerializeToString())


def _without_weights(data: mmap.mmap, at: int, end: int, message: str, location: str) -> bytes:
    """The message, with each large tensor as external data that lies in this same file.

    Parsing a file whole would hold its weights twice before the first is imported.
    """
    parts = []
    while at < end:
        start = at
        key, body = _read_varint(data, at, end)
        match key & 7:
            case 0:
                at = _read_varint(data, body, end)[1]
            case 1 | 5:
                at = body + (8 if key & 7 == 1 else 4)
            case 2:
                length, body = _read_varint(data, body, end)
                at = body + length
            case _:
                raise DecodeError(f"byte {start} starts no field")
        if at > end:
            raise DecodeError(f"the field at byte {start} lacks its last {at - end} bytes")
        inner = _FIELDS[message].get(key >> 3) if at - body >= _LARGE_BYTES else None
        if inner == "raw_data":
            parts.append(_external(location, body, at - body))
        elif inner:
            rest = _without_weights(data, body, at, inner, location)
            parts += [_varint(key), _varint(len(rest)), rest]
        else:
            parts.append(data[start:at])
    return b"".join(parts)


def _parse(path: Path) -> ModelProto:
    form = onnx.serialization.registry.get_format_from_file_extension(path.suffix)
    if form not in (None, "protobuf") or not path.is_file() or path.stat().st_size == 0:
        return onnx.load(path, load_external_data=False)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[:23] == b"version https://git-lfs":
            raise DecodeError("it is a Git LFS pointer; fetch the model with `git lfs pull`")
        return onnx.load_from_string(_without_weights(data, 0, len(data), "model", path.name))


class ModelFile:
    """A model, and the folder in which its external data may lie."""

    def __init__(self, source: Source) -> None:
        self._path: Path | None = None
        self.origin = "onnx"
        try:
            if isinstance(source, bytes | ModelProto):
                self.proto = ModelProto.FromString(source) if isinstance(source, bytes) else source
            else:
                self._path, self.origin = Path(source).absolute(), f"onnx: '{source}'"
                self.proto = _parse(self._path)
        except OSError as error:
            raise tw.Error(f"{self.origin}: cannot read it: {error.strerror}") from None
        except Exception as error:  # each format's parser has its own
            raise tw.Error(f"{self.origin}: cut short, or no ONNX model: {error}") from None
        if not self.proto.graph.output or not self.proto.opset_import:
            raise tw.Error(f"{self.origin}: cut short, or no ONNX model: no output or no opset")

    def array(self, tensor: TensorProto | SparseTensorProto) -> Array:
        if isinstance(tensor, SparseTensorProto):
            values, indices = self.array(tensor.values), self.array(tensor.indices)
            dense = np.zeros(tensor.dims, values.dtype)
            dense.flat[
                indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape)
            ] = values
            return dense
        try:
            carrier_of(tensor.data_type)
            if tensor.data_location == TensorProto.EXTERNAL:
                return self._external_array(tensor)
            return numpy_helper.to_array(tensor)
        except (tw.Error, OSError, ValueError) as error:
            raise tw.Error(f"tensor '{tensor.name}': {error}") from None

    def _data_file(self, location: str) -> Path:
        if self._path is None:
            raise tw.Error(f"its data lie in '{location}'; give the model's path, not its proto")
        file = (self._path.parent / location).resolve()
        # A download cache links a model and its data into one other folder.
        folders = self._path.parent.resolve(), self._path.resolve().parent
        if not any(map(file.is_relative_to, folders)):
            raise tw.Error(f"'{location}' is outside the model's folder; keep its data beside it")
        if not file.is_file():
            raise tw.Error(f"there is no file '{location}' beside the model; copy it there")
        return file

    def _external_array(self, tensor: TensorProto) -> Array:
        where = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = where.get("location", ""), int(where.get("offset", 0))
        file = self._data_file(location)
        name, dtype = name_of(tensor.data_type), numpy_type(tensor.data_type)
        bits = next((bits for part, bits in _PACKED_BITS.items() if part in name), 0)
        needed = -(-math.prod(tensor.dims) * (bits or 8 * dtype.itemsize) // 8)
        if (length := int(where.get("length", needed))) != needed:
            raise tw.Error(f"{name}{tensor.dims} takes {needed} bytes; '{location}' gives {length}")
        if not 0 <= offset <= (size := file.stat().st_size) - needed:
            raise tw.Error(
                f"it ends at byte {offset + needed} of '{location}', which has {size}; "
                "that file was cut short, or is another model's"
            )
        raw = np.fromfile(file, np.uint8, needed, offset=offset)
        if not bits:
            return raw.view(dtype).reshape(tuple(tensor.dims))
        packed = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw.tobytes())
        return numpy_helper.to_array(packed)
