#include "parallel.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

namespace tfasr {
namespace {

struct Loop {
  const std::function<void(int64_t)>& body;
  const int64_t count;
  std::atomic<int64_t> next{0};
  std::atomic<int> helpers{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error{};

  void Work() {
    try {
      for (int64_t i = next++; i < count; i = next++) body(i);
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
};

// Callers post invitations to help with a loop and withdraw those that nobody took up. A caller
// thus never waits for a thread that is busy with another loop, or was lost in a fork.
class Pool {
 public:
  void Run(Loop& loop, int helpers) {
    {
      const std::lock_guard lock(mutex_);
      for (; size_ < helpers; ++size_) std::thread([this] { Serve(); }).detach();
      invitations_.insert(invitations_.end(), helpers, &loop);
    }
    posted_.notify_all();
    loop.Work();
    {
      const std::lock_guard lock(mutex_);
      invitations_.erase(std::remove(invitations_.begin(), invitations_.end(), &loop),
                         invitations_.end());
    }
    // Each helper is in its last item, and waking from a sleep would often take longer than that.
    while (loop.helpers > 0) std::this_thread::yield();
  }

 private:
  void Serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      posted_.wait(lock, [this] { return !invitations_.empty(); });
      Loop* loop = invitations_.front();
      invitations_.pop_front();
      ++loop->helpers;
      lock.unlock();
      loop->Work();
      --loop->helpers;
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Loop*> invitations_;
  int size_ = 0;
};

}  // namespace

void ParallelFor(int threads, int64_t count, const std::function<void(int64_t)>& body) {
  static Pool* const pool = new Pool;  // Never destroyed: its threads last as long as the process.
  Loop loop{body, count};
  const int64_t helpers = std::min<int64_t>(threads, count) - 1;
  if (helpers > 0) {
    pool->Run(loop, static_cast<int>(helpers));
  } else {
    loop.Work();
  }
  if (loop.error) std::rethrow_exception(loop.error);
}

}  // namespace tfasr
