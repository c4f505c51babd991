// What the kernels need to know of a torch.Tensor. It is asked through the tensor's Python methods, so the extension is
// not linked against torch, and one binary serves every release of it.
#pragma once

#include <pybind11/pybind11.h>

#include "engine/jobs.h"

namespace rotloss::python {

namespace py = pybind11;

// A torch.Tensor, or None for one that is absent.
using Tensor = py::handle;

// Python objects that every call needs. They are made once, and live as long as the process.
struct Constants {
  py::handle data_ptr = name("data_ptr"), dtype = name("dtype"), is_contiguous = name("is_contiguous"),
             numel = name("numel"), stride = name("stride");
  py::handle options = name("options"), traits = name("traits"), position = name("position");
  py::handle float64 = of_torch("float64"), float16 = of_torch("float16"), bfloat16 = of_torch("bfloat16");

  static py::handle name(const char* text) { return PyUnicode_InternFromString(text); }
  static py::handle of_torch(const char* name) { return py::object(py::module_::import("torch").attr(name)).release(); }
};

inline const Constants& constants() {
  static const Constants made;
  return made;
}

inline py::object call_method(py::handle object, py::handle name) {
  PyObject* const result = PyObject_CallMethodNoArgs(object.ptr(), name.ptr());
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

inline Index integer(py::handle number) {
  const Index value = PyLong_AsLongLong(number.ptr());
  if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
  return value;
}

// Unchecked, and so quicker than a tuple's own operator[].
inline py::handle item(const py::tuple& tuple, std::size_t i) { return PyTuple_GET_ITEM(tuple.ptr(), i); }

template <class T = void>
T* data_of(Tensor tensor) {
  return tensor.is_none() ? nullptr : reinterpret_cast<T*>(integer(call_method(tensor, constants().data_ptr)));
}

inline bool holds_doubles(Tensor tensor) { return py::getattr(tensor, constants().dtype).is(constants().float64); }

inline Storage storage_of(Tensor tensor) {
  const py::object dtype = py::getattr(tensor, constants().dtype);
  return dtype.is(constants().float16)    ? Storage::float16
         : dtype.is(constants().bfloat16) ? Storage::bfloat16
                                          : Storage::native;
}

// A tensor that is known to be contiguous, with the job's three dimensions and `width` numbers to a row.
inline View contiguous_view(Tensor tensor, Storage storage, const Index* shape, int width) {
  return {data_of(tensor), storage, width, true, {shape[1] * shape[2] * width, shape[2] * width, width}, 1};
}

// Completes a view whose strides are set. The stride of a dimension of size 1 is free, and is chosen to make it flat.
inline View with_flatness(View view, const Index* shape) {
  Index* const stride = view.stride;
  if (shape[1] == 1) stride[1] = shape[2] == 1 ? stride[0] : shape[2] * stride[2];
  if (shape[2] == 1) stride[2] = stride[1];
  view.flat = stride[1] == shape[2] * stride[2] && (shape[0] == 1 || stride[0] == shape[1] * stride[1]);
  return view;
}

// A tensor with the last `rank` of the job's dimensions, and perhaps one more for the `width` numbers of a box. One
// with no dimensions repeats its number.
inline View strided_view(Tensor tensor, const Index* shape, int rank, int width) {
  if (tensor.is_none()) return contiguous_view(tensor, Storage::native, shape, 1);
  const py::tuple strides = call_method(tensor, constants().stride);
  const int given = static_cast<int>(strides.size());
  View view = {data_of(tensor), storage_of(tensor), given > rank ? width : 1};
  for (int i = 0; i < given; ++i) (i < rank ? view.stride[3 - rank + i] : view.column) = integer(item(strides, i));
  return with_flatness(view, shape);
}

// Boxes with the last `rank` of the job's dimensions.
inline View view_of_boxes(Tensor boxes, const Index* shape, int rank, int width) {
  const bool contiguous = call_method(boxes, constants().is_contiguous).ptr() == Py_True;
  return contiguous ? contiguous_view(boxes, storage_of(boxes), shape, width) : strided_view(boxes, shape, rank, width);
}

// A (count, width) list of boxes that runs along dimension `axis` of the job, and repeats along the others.
inline View view_along(Tensor boxes, int axis, const Index* shape, int width) {
  const py::tuple strides = call_method(boxes, constants().stride);
  View view = {data_of(boxes), storage_of(boxes), width};
  view.stride[axis] = integer(item(strides, 0)), view.column = integer(item(strides, 1));
  return with_flatness(view, shape);
}

}  // namespace rotloss::python
