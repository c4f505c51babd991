// The kernels borrow torch's threads. A pool of their own would compete with those, and a second OpenMP runtime beside
// torch's can abort the process.
#pragma once

#include <cstdint>
#include <string>

namespace rotloss::cpu {

// Sets the function that runs work on torch's threads. rotloss/_threads.py finds it in a library that torch has loaded.
void use_threads(const std::string& name, std::uintptr_t address);

// Runs work(context) once on each of torch's threads, this one among them. Where those cannot be had, only here.
void on_each_thread(int threads, void (*work)(void*), void* context);

template <class Work>
void on_each_thread(int threads, Work work) {
  on_each_thread(threads, [](void* context) { (*static_cast<Work*>(context))(); }, &work);
}

// How many threads really work on a large job that is offered this many.
int team_size(int threads);

}  // namespace rotloss::cpu
