#include "launcher/peer_settings.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "launcher/text_files.hpp"

namespace weft::launcher {
namespace {

constexpr std::string_view mca_prefix = "OMPI_MCA_", prte_prefix = "PRTE_MCA_";

using Variables = std::map<std::string_view, std::string_view>;

std::string_view value_of(const Variables& variables, std::string_view name) {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

bool lists(std::string_view items, std::string_view item) {
  const auto all = split(items, ',');
  return std::count(all.begin(), all.end(), item) > 0;
}

// Converts another MPI's value to Weft's. The result is empty if there is no equivalent.
using Conversion = std::string (*)(std::string_view value, const Variables&);

std::string unchanged(std::string_view value, const Variables&) { return std::string(value); }

template <char Separator>
std::string colons_to(std::string_view value, const Variables&) {
  std::string text(value);
  std::replace(text.begin(), text.end(), ':', Separator);
  return text;
}

// `pairs` is "theirs=ours theirs=ours".
std::string paired_with(std::string_view value, std::string_view pairs) {
  for (const std::string_view pair : split(pairs, ' '))
    if (pair.substr(0, pair.find('=')) == value) return std::string(pair.substr(value.size() + 1));
  return "";
}

// The codes of verbs' enum ibv_mtu, or a name that ends in the bytes: IBV_MTU_2048, MTU2048.
std::string mtu_in_bytes(std::string_view value, const Variables&) {
  const std::string coded = paired_with(value, "1=256 2=512 3=1024 4=2048 5=4096");
  return coded.empty() ? std::string(value.substr(std::min(value.find_first_of("12345"), value.size())))
                       : coded;
}

std::string intel_device(std::string_view value, const Variables&) {
  return paired_with(value.substr(0, value.find(':')),
                     "rdma=verbs rdssm=shm,verbs sock=tcp ssm=shm,tcp shm=shm");
}

// "FABRIC" or "INSIDE A NODE:BETWEEN NODES".
std::string intel_fabrics(std::string_view value, const Variables&) {
  const std::string between =
      paired_with(value.substr(value.find(':') + 1),
                  "shm=shm dapl=verbs ofa=verbs tcp=tcp ofi=ofi,verbs,tcp tmi=ofi,verbs,tcp");
  return value.starts_with("shm:") && !between.empty() && between != "shm" ? "shm," + between : between;
}

// The transports to use, or after "^" those to avoid. Since Open MPI 4, fabrics go through UCX or an MTL. A
// job that selects one of those, or avoids both shared memory and TCP, leaves all its traffic to it.
std::string open_mpi_transports(std::string_view value, const Variables& variables) {
  const std::string_view pml = value_of(variables, "OMPI_MCA_pml");
  if (!pml.empty() && lists(pml.substr(pml.starts_with('^')), "ob1") == pml.starts_with('^')) return "";
  const bool excludes = value.starts_with('^');
  const auto named = split(value.substr(excludes), ',');
  std::string transports;
  for (const std::string_view ours : {"shm", "ofi", "verbs", "tcp"}) {
    const bool is_named = std::any_of(named.begin(), named.end(), [&](std::string_view theirs) {
      return paired_with(theirs, "sm=shm vader=shm smcuda=shm ofi=ofi openib=verbs uct=verbs tcp=tcp") ==
             ours;
    });
    if (is_named != excludes || (excludes && (ours == "ofi" || ours == "verbs")))
      transports += fmt::format("{}{}", transports.empty() ? "" : ",", ours);
  }
  return excludes && transports == "ofi,verbs" ? "" : transports;
}

std::string open_mpi_ports(std::string_view value, const Variables& variables) {
  constexpr Size last_port = 65535;
  const auto first = parse_integer(value);
  if (!first || *first < 0 || *first > last_port) return std::string(value);
  const Size count = parse_integer(value_of(variables, "OMPI_MCA_btl_tcp_port_range_v4")).value_or(last_port);
  return fmt::format("{}-{}", *first,
                     std::min(*first + std::clamp<Size>(count, 1, last_port) - 1, last_port));
}

// Intel MPI also names providers for what Weft does by itself, such as mlx, verbs and tcp.
std::string fabric_provider(std::string_view value, const Variables&) {
  return paired_with(value, "psm2=psm2 psm3=psm3 opx=opx efa=efa cxi=cxi");
}

// UCX names an RDMA port as mlx5_0:1, and a network interface without a colon.
std::string ucx_ports(std::string_view value, const Variables&) {
  std::string ports;
  for (const std::string_view device : split(value, ','))
    if (!value.starts_with('^') && device.find(':') != std::string_view::npos)
      ports += fmt::format("{}{}", ports.empty() ? "" : ",", device);
  return ports;
}

// Open MPI takes alternatives, as in its default "ssh : rsh".
std::string first_alternative(std::string_view value, const Variables&) {
  return std::string(trim(value.substr(0, value.find(" : "))));
}

std::string without_tree(std::string_view value, const Variables&) {
  return paired_with(value, "1=1048576 true=1048576");
}

// For Intel MPI, 0 means no tree.
std::string branch_count(std::string_view value, const Variables&) {
  return value == "0" ? "1048576" : value.starts_with('-') ? "" : std::string(value);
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
    {"OMPI_MCA_btl_tcp_if_include I_MPI_HYDRA_IFACE HYDRA_IFACE", "WEFT_IFACES"},
    {"I_MPI_PORT_RANGE MPICH_PORT_RANGE MPIEXEC_PORT_RANGE MPIEXEC_PORTRANGE MPIR_CVAR_CH3_PORT_RANGE",
     "WEFT_PORTS", colons_to<'-'>},
    {"OMPI_MCA_btl_tcp_port_min_v4", "WEFT_PORTS", open_mpi_ports},
    {"OMPI_MCA_plm_rsh_agent OMPI_MCA_plm_ssh_agent OMPI_MCA_orte_rsh_agent", "WEFT_SSH", first_alternative},
    {"I_MPI_HYDRA_BOOTSTRAP_EXEC HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC", "WEFT_SSH"},
    {"OMPI_MCA_plm_rsh_no_tree_spawn OMPI_MCA_plm_ssh_no_tree_spawn", "WEFT_SSH_FANOUT", without_tree},
    {"I_MPI_HYDRA_BRANCH_COUNT", "WEFT_SSH_FANOUT", branch_count},
    {"I_MPI_JOB_STARTUP_TIMEOUT", "WEFT_LAUNCH_TIMEOUT"},
    {"OMPI_MCA_btl_tcp_port_range_v4 OMPI_MCA_rmaps_base_oversubscribe I_MPI_ROOT I_MPI_JOB_TIMEOUT", ""},
    // Slurm sets these in every job, and the Kubernetes MPI operator the last.
    {"OMPI_MCA_plm_slurm_args OMPI_MCA_orte_precondition_transports I_MPI_HYDRA_BOOTSTRAP "
     "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS OMPI_MCA_orte_keep_fqdn_hostnames",
     ""},
};

// MV2_COMM_WORLD_* are no settings: they tell a wrapper script its rank.
bool is_of_another_mpi(std::string_view name) {
  constexpr std::string_view prefixes[] = {mca_prefix, prte_prefix, "I_MPI_", "DAPL_",
                                           "MV2_",     "MVP_",      "VIADEV_"};
  return !name.starts_with("MV2_COMM_WORLD_") &&
         std::any_of(std::begin(prefixes), std::end(prefixes),
                     [&](auto prefix) { return name.starts_with(prefix); });
}

const Equivalent* equivalent_of(std::string_view name) {
  if (!is_of_another_mpi(name) && !name.starts_with("MPI") && !name.starts_with("HYDRA_") &&
      !name.starts_with("UCX_"))
    return nullptr;
  const std::string listed = name.starts_with(prte_prefix)
                                 ? fmt::format("{}{}", mca_prefix, name.substr(prte_prefix.size()))
                                 : std::string(name);
  for (const Equivalent& row : equivalents)
    if (const auto names = split(row.theirs, ' '); std::count(names.begin(), names.end(), listed))
      return &row;
  return nullptr;
}

void check_translation(const TranslatedSetting& setting) {
  const std::string ours = setting.name + '=' + setting.value;
  const char* const entries[] = {ours.c_str(), nullptr};
  try {
    Settings::read(entries);
  } catch (const Error& error) {
    fail(ErrorClass::arg, "{} cannot be honoured: {}", setting.origin, error.message());
  }
}

}  // namespace

Translation translate_peer_settings(const char* const* environment) {
  std::vector<std::string_view> entries;
  Variables variables;
  for (; *environment; ++environment) {
    const std::string_view entry = entries.emplace_back(*environment),
                           name = entry.substr(0, entry.find('='));
    variables.emplace(name, entry.substr(std::min(name.size() + 1, entry.size())));
  }
  Translation translation;
  for (const std::string_view entry : entries) {
    const std::string_view name = entry.substr(0, entry.find('='));
    const Equivalent* row = equivalent_of(name);
    if (row ? row->ours.empty() || !value_of(variables, row->ours).empty() : !is_of_another_mpi(name))
      continue;
    std::string value = row ? row->convert(value_of(variables, name), variables) : "";
    if (value.empty()) {
      if (is_of_another_mpi(name)) translation.ignored.emplace_back(name);
      continue;
    }
    if (row->ours == "WEFT_TRANSPORTS") {
      translation.tcp_excluded_by = lists(value, "tcp") ? "" : entry;
      if (!lists(value, "tcp")) value += value == "shm" ? ",ofi,verbs,tcp" : ",tcp";
    }
    std::erase_if(translation.settings,
                  [&](const TranslatedSetting& other) { return other.name == row->ours; });
    check_translation(translation.settings.emplace_back(
        TranslatedSetting{std::string(row->ours), std::move(value), std::string(entry)}));
  }
  return translation;
}

std::string describe_ignored(const std::vector<std::string>& names) {
  return "ignoring settings of other MPIs that Weft has no use for: " + joined(names, ", ");
}

}  // namespace weft::launcher
