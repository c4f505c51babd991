// Stands in for the functions of NVIDIA's driver that csrc/cuda/device.cpp calls, and is as strict about contexts and
// graph capture. It refuses another stream than torch's, and any call that can wait while Python's lock is held.
// It runs the host's build of a kernel. Given a real cubin, it first checks the kernel's name and the
// sizes of its parameters against that.
#include <cxxabi.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "cubin.h"
#include "simulator.h"

extern "C" int PyGILState_Check();

namespace sim {
namespace {

// Numbers from NVIDIA's cuda.h.
enum Error {
  kSuccess = 0,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kInvalidHandle = 400,
  kNotFound = 500,
  kLaunchFailed = 719,
  kNotPermitted = 800,
  kNotWhileCapturing = 900
};
constexpr int kRelaxedCapture = 2;

struct Module {
  void* context;
  const void* image;  // the loader asks for the function before it frees this
};

struct Function {
  void* context;
  const HostKernel* kernel;
};

thread_local std::vector<void*> contexts;
thread_local int capture_mode = 0;
thread_local const char* reason = nullptr;

void* current_context() { return contexts.empty() ? nullptr : contexts.back(); }

int fail(Error error, const char* text) {
  reason = text;
  return error;
}

// What every call that can wait for the GPU must observe.
int check_caller() {
  if (PyGILState_Check()) return fail(kNotPermitted, "the caller holds Python's lock");
  return current_context() ? kSuccess : fail(kInvalidContext, "no context is current");
}

int check_caller(void* stream) {
  if (reinterpret_cast<std::uintptr_t>(stream) != settings.stream) return fail(kInvalidHandle, "it is another stream");
  return check_caller();
}

// "void name<arguments>(parameters)" gives "name<arguments>".
std::string name_of(const char* symbol) {
  char* const demangled = abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr);
  const std::string text = demangled ? demangled : "void (";
  std::free(demangled);
  return text.substr(5, text.find('(') - 5);
}

}  // namespace

HostKernel& host_kernel(const std::string& name) {
  static std::map<std::string, HostKernel> kernels;
  return kernels[name];
}

#pragma GCC visibility push(default)
extern "C" {

int cuGetErrorString(int, const char** text) {
  *text = std::exchange(reason, nullptr);
  return kSuccess;
}

int cuInit(unsigned) { return kSuccess; }

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return kSuccess;
}

// A CPU tensor's device is -1.
int cuDevicePrimaryCtxRetain(void** context, int device) {
  *context = reinterpret_cast<void*>(std::intptr_t{1000} + device);
  return kSuccess;
}

int cuCtxGetCurrent(void** context) {
  *context = current_context();
  return kSuccess;
}

int cuCtxPushCurrent_v2(void* context) {
  contexts.push_back(context);
  return kSuccess;
}

int cuCtxPopCurrent_v2(void** context) {
  if (contexts.empty()) std::abort();
  *context = contexts.back();
  contexts.pop_back();
  return kSuccess;
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return kSuccess;
}

int cuModuleLoadData(Module** module, const void* image) {
  if (const int error = check_caller()) return error;
  if (settings.capturing && capture_mode != kRelaxedCapture) return fail(kNotWhileCapturing, "a graph is captured");
  if (settings.load_error) return fail(static_cast<Error>(settings.load_error), "as the test asked");
  *module = new Module{current_context(), image};
  return kSuccess;
}

int cuModuleGetFunction(Function** function, Module* module, const char* symbol) {
  const bool real = is_cubin(module->image);
  const HostKernel& kernel = host_kernel(real ? name_of(symbol) : symbol);
  if (!kernel.call) return fail(kNotFound, "no kernel has this name");
  if (real) {
    const auto sizes = parameter_sizes_in(module->image, symbol);
    if (!sizes) return fail(kNotFound, "the cubin lacks this symbol");
    if (*sizes != kernel.parameter_sizes) return fail(kInvalidImage, "the cubin's parameters have other sizes");
  }
  *function = new Function{module->context, &kernel};
  return kSuccess;
}

int cuLaunchKernel(Function* function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned, void* stream, void** arguments, void**) {
  if (const int error = check_caller(stream)) return error;
  if (function->context != current_context()) return fail(kInvalidContext, "the kernel is of another context");
  const char* const error = run_grid({blocks}, {threads}, [&] { function->kernel->call(arguments); });
  return error ? fail(kLaunchFailed, error) : kSuccess;
}

int cuStreamSynchronize(void* stream) { return check_caller(stream); }

int cuMemcpyDtoHAsync_v2(void* to, const void* from, std::size_t size, void* stream) {
  std::memcpy(to, from, size);
  return check_caller(stream);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace sim
