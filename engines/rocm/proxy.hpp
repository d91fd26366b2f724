// The thread that makes a device's HSA calls, since neither a kernel nor a graph can.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace ferry::rocm {

class Proxy {
 public:
  enum class Activity { kIdle, kWaiting, kProgress };  // kIdle: nothing can happen before wake()

  class Client {
   public:
    // Does what can be done without waiting. Called on the proxy thread only.
    virtual Activity pump() noexcept = 0;

   protected:
    ~Client() = default;
  };

  explicit Proxy(const std::function<void()>& bind_thread);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  void add(Client& client);
  void remove(Client& client);  // it is not being pumped once this returns
  void wake();

 private:
  void run();
  Activity pump_all();

  std::mutex clients_mutex_;
  std::vector<Client*> clients_;
  std::mutex wake_mutex_;
  std::condition_variable wake_;
  bool woken_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace ferry::rocm
