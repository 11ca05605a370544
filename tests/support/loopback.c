// Paddle's store listens on every address, and has no setting for that.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>

int bind(int socket, const struct sockaddr* address, socklen_t size) {
  if (address->sa_family == AF_INET)
    ((struct sockaddr_in*)address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return ((int (*)(int, const void*, socklen_t))dlsym(RTLD_NEXT, "bind"))(socket, address, size);
}
