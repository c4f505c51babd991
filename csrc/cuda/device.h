// A GPU, reached through NVIDIA's driver API. The driver is opened at run time, and each kernel is compiled when it is
// first launched, so the extension needs no part of CUDA to be built or imported.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <vector>

namespace rotloss::cuda {

// A type's name, or a number and its suffix.
struct TemplateArgument {
  const char* text;
  int number = -1;  // for a type
};

// A kernel that a launcher can ask for. Each enters the catalogue as the extension loads.
class CatalogueEntry {
 public:
  // The instance of a function template that is defined in this file of kernels/.
  CatalogueEntry(const char* file, const char* function, std::initializer_list<TemplateArgument>,
                 std::initializer_list<std::size_t> parameter_sizes);
  CatalogueEntry(const CatalogueEntry&) = delete;

  const std::string header;  // the file of csrc/ that defines it
  const std::string name;    // in C++, with its namespace and its template arguments
  const std::vector<std::size_t> parameter_sizes;
  const std::size_t position;
};

const std::vector<const CatalogueEntry*>& catalogue();

// The kernels cannot be compiled or loaded, and trying again will not help. Other failures are std::runtime_error.
struct CannotLoad : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct CompiledKernel {
  std::string symbol;  // the mangled name
  std::string image;   // a cubin, or PTX
};

// Any thread may use it. Each call makes the GPU's primary context, which torch uses too, current while it lasts.
class Device {
 public:
  using FindSymbol = std::function<void*(const char* name)>;  // in the driver's library
  using Compile = std::function<CompiledKernel(const CatalogueEntry&)>;

  Device(const FindSymbol&, int ordinal, Compile);

  // Loading can wait for the GPU's other work, which may in turn wait for a Python thread. So no caller of these may
  // hold Python's lock.
  void load(const CatalogueEntry& kernel) { function_of(kernel); }
  void launch(const CatalogueEntry&, unsigned blocks, unsigned threads, void* stream, const void** arguments);
  void wait(void* stream);
  // Copies to the host once the stream's work is done.
  void read(void* to, const void* from, std::size_t size, void* stream);

 private:
  class InContext;

  // The driver's functions return 0 or an error's number. Its handles are pointers.
  struct Driver {
    int (*error_text)(int error, const char** text);
    int (*init)(unsigned flags);
    int (*get_device)(int* device, int ordinal);
    int (*retain_primary_context)(void** context, int device);
    int (*current_context)(void** context);
    int (*push_context)(void* context);
    int (*pop_context)(void** context);
    int (*exchange_capture_mode)(int* mode);
    int (*load_module)(void** module, const void* image);
    int (*get_function)(void** function, void* module, const char* symbol);
    int (*launch)(void* function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,
                  unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void* stream, const void** arguments,
                  void** extra);
    int (*synchronize)(void* stream);
    int (*copy_to_host)(void* to, const void* from, std::size_t size, void* stream);
  };

  void* function_of(const CatalogueEntry&);
  std::string describe(int error) const;
  void check(int error) const;
  void check_loading(int error) const;

  Driver driver_;
  void* context_ = nullptr;  // held, with the modules in it, until the process ends
  const int ordinal_;
  const Compile compile_;
  std::vector<std::atomic<void*>> functions_;  // by position in the catalogue; null until loaded
};

}  // namespace rotloss::cuda
