"""What NVIDIA's build of OpenSM adds to upstream's. The options are named as in its header osm_subnet.h."""

from __future__ import annotations

from fabricops.infiniband.opensm.opensm_conf import number
from fabricops.model.sections.subnet import SubnetManager

ENGINES = ("ar_updn", "ar_ftree")
_NAMES = """
    activity_report_subjects adaptive_timeout_sl_mask additional_gi_supporting_devices additional_mepi_force_devices
    aguid_default_hop_limit aguid_inout_notice allow_sm_port_reset allowed_sm_guids ar_mode ar_sl_mask
    ar_transport_mask ar_tree_asymmetric_flow ar_tree_asymmetric_flow_threshold
    ar_tree_asymmetric_flow_threshold_limit cache_ar_group_id calc_missing_routes cc_key_enable cc_key_lease_period
    cc_key_protect_bit client_rereg_mode congestion_control_policy_file consolidate_ipv4_mask const_multicast
    default_mcg_mtu default_mcg_rate device_configuration_file dfp_down_up_turns_mode dfp_find_roots_color_algorithm
    dfp_max_cas_on_spine dor_hyper_cube_mode drop_subscr_on_report_fail drop_unreachable_event_subscriptions dump_ar
    enable_ar_by_device_cap enable_ar_group_copy enable_crashd enable_inc_mc_routing enable_performance_logging
    enable_queries_during_routing enable_sm_port_failover enable_subnet_lst enable_virt_rec_ext enable_vl_packing
    enhanced_qos_policy_file enhanced_qos_vport0_unlimit_default_rl fabric_mode_policy_file fabric_mode_profile
    fast_recovery_conf_file fast_recovery_enabled find_roots_color_algorithm flid_compression
    force_heavy_sweep_window force_link_speed_ext2 ftree_ca_order_dump_file get_mft_tables global_flid_end
    global_flid_start gmp_threads gmp_traps_threads_num hbf_hash_fields hbf_hash_type hbf_seed hbf_seed_type
    hbf_sl_mask hbf_weights held_back_sw_file hm_num_flapping_sweeps hm_num_flapping_sweeps_window hm_num_illegal
    hm_num_no_resp_sweeps hm_num_no_resp_sweeps_window hm_num_reboots hm_num_set_err_sweeps
    hm_num_set_err_sweeps_window hm_num_traps hm_num_traps_period_secs hm_ports_health_policy_file
    hm_reboots_period_secs hm_unhealthy_ports_checks improved_lmc_path_distribution issu_mode issu_pre_upgrade_time
    issu_timeout key_mgr_seed lids_per_rtr light_sweep_spst local_flid_end local_flid_start log_num_backlogs
    m_key_per_port master_sm_lid master_sm_priority max_alt_dr_path_retries max_cas_on_spine max_msg_fifo_len
    max_neighbor_mtu max_op_vls_ca max_op_vls_rtr max_op_vls_sw max_rate_enum max_sa_reports_on_wire
    max_sa_reports_queued max_seq_redisc max_threads_per_core max_topologies_per_sw max_wire_smps_per_device
    mc_primary_root_guid mc_roots_file mc_secondary_root_guid mepi_cache_enabled mepi_enabled_speeds
    mlnx_congestion_control mlnx_enhanced_link_enable n2n_key_enable n2n_key_lease_period n2n_key_protect_bit
    n2n_max_outstanding_mads offsweep_balancing_enabled offsweep_balancing_window osm_perflog_dump_limit
    osm_stats_dump_limit osm_stats_dump_per_sm_port osm_stats_interval override_create_mcg_sl periodic_key_update
    pfrn_mask_clear_timeout pfrn_mask_force_clear_timeout pfrn_over_router_enabled pfrn_sl pgrp_policy_file
    planarized_routing_enabled plugin_name plugin_options ppcc_algo_dir pqft_structure qos_config_vl_enabled
    rch_policy_file reply_lid_smps_in_dr reports rereg_on_guid_migr respond_unknown_lid_traps router_policy_enabled
    router_policy_file routing_flags routing_threads_num rtr_aguid_enable rtr_lmc rtr_pr_flow_label rtr_pr_mtu
    rtr_pr_rate rtr_pr_sl rtr_pr_tclass rtr_selection_algo_parameters rtr_selection_function rtr_selection_seed
    sa_check_sgid_spoofing sa_enhanced_trust_model sa_etm_allow_guidinfo_rec_by_vf
    sa_etm_allow_untrusted_guidinfo_rec sa_etm_allow_untrusted_proxy_requests sa_etm_max_num_event_subs
    sa_etm_max_num_mcgs sa_etm_max_num_srvcs sa_pr_full_world_queries_allowed sa_rate_threshold
    service_name2key_map_file sharp_enabled shield_mode sm_assign_guid_func sm_db_dump smp_threads
    support_mepi_speeds support_mlnx_enhanced_link suppress_mc_pkey_traps sweep_every_hup_signal syslog_log_flags
    tenants_policy_enabled tenants_policy_file topo_config_enabled topo_config_file topo_policy_file
    updn_lid_tracking_converge_routes updn_lid_tracking_mode updn_lid_tracking_prefer_total_routes
    use_optimized_port_mask_slvl use_scatter_for_switch_lid validate_smps verbose_bypass_policy_file
    virt_default_hop_limit virt_enabled virt_max_ports_in_process vs_key_ci_protect_bits vs_key_enable
    vs_key_lease_period vs_max_outstanding_mads
"""
_PORT_ACTIONS = ("speed", "ext_speed", "ext_speed2", "mepi_speed", "mtu", "vl", "ame_bit")
_HEALTH_ACTIONS = ("reboot", "unresponsive", "noisy", "seterr", "flapping", "illegal", "manual")
OPTIONS = frozenset(
    (
        *_NAMES.split(),
        *(f"port_{name}_change_action" for name in _PORT_ACTIONS),
        *(f"hm_{kind}_{name}_action" for kind in ("ca", "sw") for name in _HEALTH_ACTIONS),
        *(f"qos_sw2sw_{name}" for name in ("max_vls", "high_limit", "vlarb_high", "vlarb_low", "sl2vl")),
    )
)
_MASTER_PRIORITY = "14"


def lasting_priority(section: SubnetManager) -> int | None:
    """The priority to which a standby raises itself as master, if the first manager does not then outrank it."""
    raised = number(section.options.get("master_sm_priority", _MASTER_PRIORITY)) or 0
    return (
        raised
        if section.build == "nvidia" and section.managers[1:] and section.managers[0].priority <= raised
        else None
    )
