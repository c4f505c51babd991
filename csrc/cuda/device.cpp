#include "cuda/device.h"

#include <type_traits>
#include <utility>

namespace rotloss::cuda {
namespace {

// Numbers from NVIDIA's cuda.h.
constexpr int kOutOfMemory = 2, kDeviceUnavailable = 46, kBadMemoryChip = 214;
constexpr int kFirstKernelError = 700, kLastKernelError = 719;
constexpr int kFirstCaptureError = 900, kLastCaptureError = 908;
constexpr int kRelaxedCapture = 2;

std::vector<const CatalogueEntry*>& entries() {
  static std::vector<const CatalogueEntry*> all;
  return all;
}

std::string instance_name(const char* function, std::initializer_list<TemplateArgument> arguments) {
  std::string name = std::string("rotloss::cuda::") + function + "<";
  for (const TemplateArgument& argument : arguments) {
    if (name.back() != '<') name += ", ";
    if (argument.number >= 0) name += std::to_string(argument.number);
    name += argument.text;
  }
  return name + ">";
}

// Once any kernel has failed, such as by an assertion of torch's, the driver answers every call with that error.
bool is_from_a_failed_kernel(int error) {
  return error == kBadMemoryChip || (error >= kFirstKernelError && error <= kLastKernelError);
}

}  // namespace

const std::vector<const CatalogueEntry*>& catalogue() { return entries(); }

CatalogueEntry::CatalogueEntry(const char* file, const char* function,
                               std::initializer_list<TemplateArgument> arguments,
                               std::initializer_list<std::size_t> parameter_sizes)
    : header(std::string("cuda/kernels/") + file),
      name(instance_name(function, arguments)),
      parameter_sizes(parameter_sizes),
      position(entries().size()) {
  entries().push_back(this);
}

// A new thread, such as autograd's, has no current context, and any thread may have that of another GPU.
class Device::InContext {
 public:
  explicit InContext(const Device& device) : driver_(device.driver_) {
    void* current = nullptr;
    device.check(driver_.current_context(&current));
    if (current == device.context_) return;
    device.check(driver_.push_context(device.context_));
    // For a thread without a context, GPU 0 is the current one. Its context stays, as torch's cuBLAS calls expect.
    restores_ = current || device.ordinal_ != 0;
  }
  ~InContext() {
    void* popped;
    if (restores_) driver_.pop_context(&popped);
  }

 private:
  const Driver& driver_;
  bool restores_ = false;
};

Device::Device(const FindSymbol& find_symbol, int ordinal, Compile compile)
    : ordinal_(ordinal), compile_(std::move(compile)), functions_(catalogue().size()) {
  const auto find = [&](auto& function, const char* name) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(find_symbol(name));
  };
  // Where cuda.h maps a name to its _v2, the plain symbol is an older function with other types.
  find(driver_.error_text, "cuGetErrorString");
  find(driver_.init, "cuInit");
  find(driver_.get_device, "cuDeviceGet");
  find(driver_.retain_primary_context, "cuDevicePrimaryCtxRetain");
  find(driver_.current_context, "cuCtxGetCurrent");
  find(driver_.push_context, "cuCtxPushCurrent_v2");
  find(driver_.pop_context, "cuCtxPopCurrent_v2");
  find(driver_.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  find(driver_.load_module, "cuModuleLoadData");
  find(driver_.get_function, "cuModuleGetFunction");
  find(driver_.launch, "cuLaunchKernel");
  find(driver_.synchronize, "cuStreamSynchronize");
  find(driver_.copy_to_host, "cuMemcpyDtoHAsync_v2");

  int device = 0;
  check_loading(driver_.init(0));
  check_loading(driver_.get_device(&device, ordinal));
  check_loading(driver_.retain_primary_context(&context_, device));
}

// Two threads that come at once may both load the kernel, which is harmless. A lock could deadlock with Python's.
void* Device::function_of(const CatalogueEntry& kernel) {
  if (void* known = functions_[kernel.position].load(std::memory_order_acquire)) return known;
  const CompiledKernel compiled = compile_(kernel);
  const InContext context(*this);
  void *module = nullptr, *function = nullptr;
  // Loading may allocate, which is forbidden while a graph is captured, unless the thread says that it is safe.
  int mode = kRelaxedCapture;
  check(driver_.exchange_capture_mode(&mode));
  int error = driver_.load_module(&module, compiled.image.c_str());
  if (!error) error = driver_.get_function(&function, module, compiled.symbol.c_str());
  driver_.exchange_capture_mode(&mode);
  check_loading(error);
  functions_[kernel.position].store(function, std::memory_order_release);
  return function;
}

void Device::launch(const CatalogueEntry& kernel, unsigned blocks, unsigned threads, void* stream,
                    const void** arguments) {
  void* const function = function_of(kernel);
  const InContext context(*this);
  check(driver_.launch(function, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, nullptr));
}

void Device::wait(void* stream) {
  const InContext context(*this);
  check(driver_.synchronize(stream));
}

void Device::read(void* to, const void* from, std::size_t size, void* stream) {
  const InContext context(*this);
  check(driver_.copy_to_host(to, from, size, stream));
  check(driver_.synchronize(stream));
}

std::string Device::describe(int error) const {
  const char* text = nullptr;
  driver_.error_text(error, &text);
  return std::string(text ? text : "unknown error") + " (CUDA error " + std::to_string(error) + ")";
}

void Device::check(int error) const {
  if (!error) return;
  const char* const hint =
      is_from_a_failed_kernel(error) ? ". It may be any earlier kernel's; CUDA_LAUNCH_BLOCKING=1 shows which" : "";
  throw std::runtime_error("CUDA failed in a call of rotloss: " + describe(error) + hint);
}

void Device::check_loading(int error) const {
  if (error >= kFirstCaptureError && error <= kLastCaptureError) {
    throw std::runtime_error("rotloss could not load a CUDA kernel while a graph is captured: " + describe(error) +
                             ". Make the same call once before the capture");
  }
  // These say nothing against the kernel's code, so they must not send later calls to the reference.
  if (error == kOutOfMemory || error == kDeviceUnavailable || is_from_a_failed_kernel(error)) check(error);
  if (error) throw CannotLoad("the driver does not load its kernels: " + describe(error));
}

}  // namespace rotloss::cuda
