/* The header is used from C99. */
#include <ferry/topology.h>

int engine_from_c(const char* machine, int from, int to) {
  ferry_topology_options options = {sizeof options};
  ferry_link_info link = {sizeof link};
  ferry_topology* topology = NULL;
  options.machine = machine;
  if (ferry_topology_load(&options, &topology) != FERRY_OK) return FERRY_UNKNOWN;
  const ferry_status status = ferry_topology_get_link(topology, from, to, &link);
  ferry_topology_destroy(topology);
  return status == FERRY_OK ? link.engine : FERRY_UNKNOWN;
}
