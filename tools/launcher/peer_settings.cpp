#include "launcher/peer_settings.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft::launcher {
namespace {

constexpr std::string_view mca_prefix = "OMPI_MCA_";

// Converts another MPI's value to Weft's. The result is empty if there is no equivalent.
using Conversion = std::string (*)(std::string_view value, const Environment&);

std::string unchanged(std::string_view value, const Environment&) { return std::string(value); }

template <char Separator>
std::string colons_to(std::string_view value, const Environment&) {
  std::string text(value);
  std::replace(text.begin(), text.end(), ':', Separator);
  return text;
}

// `pairs` is "theirs=ours theirs=ours".
std::string paired_with(std::string_view value, std::string_view pairs) {
  for (const std::string_view pair : split(pairs, ' '))
    if (name_in(pair) == value) return std::string(pair.substr(value.size() + 1));
  return "";
}

// The codes of verbs' enum ibv_mtu, or a name that ends in the bytes: IBV_MTU_2048, MTU2048.
std::string mtu_in_bytes(std::string_view value, const Environment&) {
  const std::string coded = paired_with(value, "1=256 2=512 3=1024 4=2048 5=4096");
  return coded.empty() ? std::string(value.substr(std::min(value.find_first_of("12345"), value.size())))
                       : coded;
}

std::string intel_device(std::string_view value, const Environment&) {
  return paired_with(value.substr(0, value.find(':')),
                     "rdma=verbs rdssm=shm,verbs sock=tcp ssm=shm,tcp shm=shm");
}

// "FABRIC" or "INSIDE A NODE:BETWEEN NODES".
std::string intel_fabrics(std::string_view value, const Environment&) {
  const std::string between =
      paired_with(value.substr(value.find(':') + 1),
                  "shm=shm dapl=verbs ofa=verbs tcp=tcp ofi=ofi,verbs,tcp tmi=ofi,verbs,tcp");
  return value.starts_with("shm:") && !between.empty() && between != "shm" ? "shm," + between : between;
}

// The transports to use, or after "^" those to avoid. Since Open MPI 4, fabrics go through UCX or an MTL.
std::string open_mpi_transports(std::string_view value, const Environment&) {
  const bool excludes = value.starts_with('^');
  const auto named = split(value.substr(excludes), ',');
  std::string transports;
  for (const std::string_view ours : {"shm", "ofi", "verbs", "tcp"}) {
    const bool is_named = std::any_of(named.begin(), named.end(), [&](std::string_view theirs) {
      return paired_with(theirs, "sm=shm vader=shm ofi=ofi openib=verbs tcp=tcp") == ours;
    });
    if (is_named != excludes || (excludes && (ours == "ofi" || ours == "verbs")))
      transports += fmt::format("{}{}", transports.empty() ? "" : ",", ours);
  }
  return transports;
}

std::string open_mpi_ports(std::string_view value, const Environment& environment) {
  constexpr Size last_port = 65535;
  const auto first = parse_integer(value);
  if (!first || *first < 0 || *first > last_port) return std::string(value);
  const Size count = parse_integer(environment.get("OMPI_MCA_btl_tcp_port_range_v4")).value_or(last_port);
  return fmt::format("{}-{}", *first,
                     std::min(*first + std::clamp<Size>(count, 1, last_port) - 1, last_port));
}

// Intel MPI also names providers for what Weft does by itself, such as mlx, verbs and tcp.
std::string fabric_provider(std::string_view value, const Environment&) {
  return paired_with(value, "psm2=psm2 psm3=psm3 opx=opx efa=efa cxi=cxi");
}

// UCX names an RDMA port as mlx5_0:1, and a network interface without a colon.
std::string ucx_ports(std::string_view value, const Environment&) {
  std::string ports;
  for (const std::string_view device : split(value, ','))
    if (!value.starts_with('^') && device.find(':') != std::string_view::npos)
      ports += fmt::format("{}{}", ports.empty() ? "" : ",", device);
  return ports;
}

struct Equivalent {
  std::string_view theirs;  // names, with spaces between
  std::string_view ours;    // empty for a setting that another row reads, or that asks for what Weft does
  Conversion convert = unchanged;
};

constexpr Equivalent equivalents[] = {
    {"I_MPI_FABRICS", "WEFT_TRANSPORTS", intel_fabrics},
    {"I_MPI_DEVICE", "WEFT_TRANSPORTS", intel_device},
    {"OMPI_MCA_btl", "WEFT_TRANSPORTS", open_mpi_transports},
    {"OMPI_MCA_btl_openib_mtu MV2_DEFAULT_MTU VIADEV_DEFAULT_MTU", "WEFT_VERBS_MTU", mtu_in_bytes},
    {"OMPI_MCA_btl_openib_ib_retry_count MV2_DEFAULT_RETRY_COUNT", "WEFT_VERBS_RETRIES"},
    {"OMPI_MCA_btl_openib_ib_timeout MV2_DEFAULT_TIME_OUT", "WEFT_VERBS_TIMEOUT"},
    {"MV2_USE_SRQ", "WEFT_VERBS_SRQ"},
    {"MV2_SRQ_MAX_SIZE", "WEFT_VERBS_SRQ_SIZE"},
    {"OMPI_MCA_btl_openib_gid_index MV2_DEFAULT_GID_INDEX", "WEFT_VERBS_GID_INDEX"},
    {"OMPI_MCA_btl_openib_ib_service_level MV2_DEFAULT_SERVICE_LEVEL", "WEFT_VERBS_SERVICE_LEVEL"},
    {"OMPI_MCA_btl_openib_if_include I_MPI_OFA_ADAPTER_NAME", "WEFT_DEVICES"},
    {"UCX_NET_DEVICES", "WEFT_DEVICES", ucx_ports},
    {"I_MPI_OFI_PROVIDER OMPI_MCA_mtl OMPI_MCA_mtl_ofi_provider_include", "WEFT_OFI_PROVIDER",
     fabric_provider},
    {"MV2_IBA_HCA", "WEFT_DEVICES", colons_to<','>},
    {"OMPI_MCA_btl_tcp_if_include I_MPI_HYDRA_IFACE", "WEFT_IFACES"},
    {"I_MPI_PORT_RANGE MPICH_PORT_RANGE MPIEXEC_PORT_RANGE", "WEFT_PORTS", colons_to<'-'>},
    {"OMPI_MCA_btl_tcp_port_min_v4", "WEFT_PORTS", open_mpi_ports},
    {"OMPI_MCA_plm_rsh_agent OMPI_MCA_plm_ssh_agent I_MPI_HYDRA_BOOTSTRAP_EXEC", "WEFT_SSH"},
    {"OMPI_MCA_btl_tcp_port_range_v4 OMPI_MCA_rmaps_base_oversubscribe I_MPI_ROOT I_MPI_JOB_TIMEOUT", ""},
    // Slurm sets these in every job.
    {"OMPI_MCA_plm_slurm_args OMPI_MCA_orte_precondition_transports I_MPI_HYDRA_BOOTSTRAP "
     "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
     ""},
};

bool is_of_another_mpi(std::string_view name) {
  constexpr std::string_view prefixes[] = {mca_prefix, "I_MPI_", "DAPL_", "MV2_", "MVP_", "VIADEV_"};
  return std::any_of(std::begin(prefixes), std::end(prefixes),
                     [&](auto prefix) { return name.starts_with(prefix); });
}

const Equivalent* equivalent_of(std::string_view name) {
  if (!is_of_another_mpi(name) && !name.ends_with("_PORT_RANGE") && !name.starts_with("UCX_")) return nullptr;
  for (const Equivalent& row : equivalents)
    if (const auto names = split(row.theirs, ' '); std::count(names.begin(), names.end(), name)) return &row;
  return nullptr;
}

void check_translation(std::string_view theirs, const std::string& ours) {
  const char* const entries[] = {ours.c_str(), nullptr};
  try {
    Settings::read(entries);
  } catch (const Error& error) {
    fail(ErrorClass::arg, "{} cannot be honoured: {}", theirs, error.message());
  }
}

}  // namespace

Translation translate_peer_settings(const Environment& environment) {
  Translation translation;
  for (const std::string& entry : environment.entries()) {
    if (entry == open_mpi_guard) continue;
    const std::string_view name = name_in(entry);
    const Equivalent* row = equivalent_of(name);
    if (row ? row->ours.empty() || !environment.get(row->ours).empty() : !is_of_another_mpi(name)) continue;
    const std::string value = row ? row->convert(environment.get(name), environment) : "";
    if (!value.empty()) {
      translation.settings.push_back(fmt::format("{}={}", row->ours, value));
      check_translation(entry, translation.settings.back());
    } else if (is_of_another_mpi(name)) {
      translation.ignored.emplace_back(name.substr(name.starts_with(mca_prefix) ? mca_prefix.size() : 0));
    }
  }
  return translation;
}

}  // namespace weft::launcher
