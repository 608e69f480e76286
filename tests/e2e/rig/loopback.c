// SPDX-License-Identifier: Apache-2.0
/* Preloaded into a server that has no option for its address, so that it listens on 127.0.0.1. */

#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, const struct sockaddr *address, socklen_t length)
{
	if (address->sa_family == AF_INET)
		inet_pton(AF_INET, "127.0.0.1", &((struct sockaddr_in *)address)->sin_addr);
	if (address->sa_family == AF_INET6)
		inet_pton(AF_INET6, "::ffff:127.0.0.1", &((struct sockaddr_in6 *)address)->sin6_addr);
	return syscall(SYS_bind, fd, address, length);
}
