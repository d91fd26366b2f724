<abi-corpus version='2.1' soname='libferry.so.0'>
  <elf-variable-symbols>
    <elf-symbol name='constant_FERRY_DEVICE_BY_RANK' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_FERRY_HANDLE_LAYOUT' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_FERRY_MAX_ARRIVALS' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_FERRY_MAX_COUNT' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_FERRY_MAX_DIMENSION' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_FERRY_MAX_GATES' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_FERRY_MAX_PAIRS' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_FERRY_MAX_RANKS' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_FERRY_MAX_SIGNALS' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_FERRY_MAX_TRANSFERS' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='constant_FERRY_UNKNOWN' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_activation' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_carrier' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_collective_operation' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_dimension' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_direction' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_dtype' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_event_kind' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_form' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_gemm_operation' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_issuer' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_layout' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_link_kind' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_memory' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_mover' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_multiplier' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_origin' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_phases' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_route' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_scaling' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='enum_ferry_status' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_alloc_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_barrier_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_collective_begin_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_collective_explain_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_collective_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_collective_workspace_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_copy_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_finish_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_free_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_gemm_explain_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_gemm_get_blocks_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_gemm_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_gemm_operation_count_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_gemm_operation_get_info_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_gemm_workspace_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_get_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_grow_workspace_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_last_error_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_launcher_options_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_peer_pointer_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_put_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_queue_create_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_queue_destroy_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_queue_get_info_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_quiet_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_signals_create_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_signals_destroy_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_skip_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_split_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_synchronize_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_topology_capture_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_topology_destroy_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_topology_get_gpu_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_topology_get_link_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_topology_gpu_count_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_topology_load_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_trace_read_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_triggered_begin_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_triggered_create_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_triggered_destroy_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_version_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_wait_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_world_abort_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_world_check_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_world_create_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_world_destroy_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_world_get_handle_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_world_get_info_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_world_leave_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='ferry_world_set_timeout_in_FERRY_0_1' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_block' size='32' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_collective_args' size='80' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_event' size='56' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_gemm_args' size='344' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_gemm_blocks' size='144' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_gemm_operation_info' size='48' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_gemm_pair' size='96' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_gpu_info' size='56' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_handle' size='64' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_link_info' size='40' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_norm' size='56' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_plan_info' size='96' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_queue_info' size='24' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_scales' size='32' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_topology_options' size='32' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_transfer' size='72' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_triggered_transfer' size='80' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_tuning' size='72' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_world_info' size='104' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='struct_ferry_world_options' size='120' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_activation' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_all_gather_fn' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_block' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_carrier' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_collective_args' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_collective_operation' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_dimension' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_direction' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_dtype' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_event' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_event_fn' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_event_kind' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_form' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_gemm_args' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_gemm_blocks' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_gemm_operation' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_gemm_operation_info' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_gemm_pair' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_gpu_info' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_handle' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_issuer' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_layout' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_link_info' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_link_kind' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_memory' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_mover' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_multiplier' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_norm' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_origin' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_phases' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_plan_info' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_queue' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_queue_info' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_route' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_scales' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_scaling' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_signals' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_status' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_stream' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_topology' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_topology_options' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_transfer' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_triggered' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_triggered_transfer' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_tuning' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_world' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_world_info' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='typedef_ferry_world_options' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-variable-symbols>
  <abi-instr address-size='64' path='probe.c' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <enum-decl name='constant_FERRY_DEVICE_BY_RANK' id='53cc7d6d'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_FERRY_DEVICE_BY_RANK' value='-1'/>
    </enum-decl>
    <enum-decl name='constant_FERRY_HANDLE_LAYOUT' id='9f629ed1'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_FERRY_HANDLE_LAYOUT' value='1'/>
    </enum-decl>
    <enum-decl name='constant_FERRY_MAX_ARRIVALS' id='b115f6a1'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_FERRY_MAX_ARRIVALS' value='128'/>
    </enum-decl>
    <enum-decl name='constant_FERRY_MAX_COUNT' id='6d8e93c2'>
      <underlying-type type-id='94b8df49'/>
      <enumerator name='value_of_FERRY_MAX_COUNT' value='1099511627776'/>
    </enum-decl>
    <enum-decl name='constant_FERRY_MAX_DIMENSION' id='7ddfbbd5'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_FERRY_MAX_DIMENSION' value='1073741824'/>
    </enum-decl>
    <enum-decl name='constant_FERRY_MAX_GATES' id='17d2abc5'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_FERRY_MAX_GATES' value='128'/>
    </enum-decl>
    <enum-decl name='constant_FERRY_MAX_PAIRS' id='8919e850'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_FERRY_MAX_PAIRS' value='4'/>
    </enum-decl>
    <enum-decl name='constant_FERRY_MAX_RANKS' id='705e27ee'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_FERRY_MAX_RANKS' value='64'/>
    </enum-decl>
    <enum-decl name='constant_FERRY_MAX_SIGNALS' id='b3c0c430'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_FERRY_MAX_SIGNALS' value='16384'/>
    </enum-decl>
    <enum-decl name='constant_FERRY_MAX_TRANSFERS' id='5ea102a1'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_FERRY_MAX_TRANSFERS' value='1024'/>
    </enum-decl>
    <enum-decl name='constant_FERRY_UNKNOWN' id='a411ed7a'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='value_of_FERRY_UNKNOWN' value='-1'/>
    </enum-decl>
    <enum-decl name='ferry_activation' id='c9cf2811'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_ACTIVATION_NONE' value='0'/>
      <enumerator name='FERRY_ACTIVATION_SWIGLU' value='1'/>
    </enum-decl>
    <enum-decl name='ferry_carrier' id='52f19bd3'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_CARRIER_NONE' value='0'/>
      <enumerator name='FERRY_CARRIER_ENGINE' value='1'/>
      <enumerator name='FERRY_CARRIER_CU' value='2'/>
    </enum-decl>
    <enum-decl name='ferry_collective_operation' id='bb76d45f'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_ALL_GATHER' value='0'/>
      <enumerator name='FERRY_ALL_TO_ALL' value='1'/>
      <enumerator name='FERRY_ALL_REDUCE' value='2'/>
      <enumerator name='FERRY_REDUCE_SCATTER' value='3'/>
    </enum-decl>
    <enum-decl name='ferry_dimension' id='65ecce67'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_DIMENSION_NONE' value='0'/>
      <enumerator name='FERRY_DIMENSION_M' value='1'/>
      <enumerator name='FERRY_DIMENSION_N' value='2'/>
      <enumerator name='FERRY_DIMENSION_K' value='3'/>
    </enum-decl>
    <enum-decl name='ferry_direction' id='2f5cfc56'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_DIRECTION_AUTO' value='0'/>
      <enumerator name='FERRY_DIRECTION_PUSH' value='1'/>
      <enumerator name='FERRY_DIRECTION_PULL' value='2'/>
    </enum-decl>
    <enum-decl name='ferry_dtype' id='e53fc787'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_BF16' value='0'/>
      <enumerator name='FERRY_F16' value='1'/>
      <enumerator name='FERRY_F32' value='2'/>
      <enumerator name='FERRY_BYTE' value='3'/>
      <enumerator name='FERRY_E4M3FN' value='4'/>
      <enumerator name='FERRY_E4M3FNUZ' value='5'/>
      <enumerator name='FERRY_E5M2' value='6'/>
    </enum-decl>
    <enum-decl name='ferry_event_kind' id='9df0fc2e'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_EVENT_COPY' value='1'/>
      <enumerator name='FERRY_EVENT_WAIT' value='2'/>
      <enumerator name='FERRY_EVENT_TILE' value='3'/>
    </enum-decl>
    <enum-decl name='ferry_form' id='d7b33eeb'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_FORM_AUTO' value='0'/>
      <enumerator name='FERRY_FORM_ONE_STAGE' value='1'/>
      <enumerator name='FERRY_FORM_TWO_STAGE' value='2'/>
      <enumerator name='FERRY_FORM_WRITE' value='3'/>
      <enumerator name='FERRY_FORM_ENGINE' value='4'/>
    </enum-decl>
    <enum-decl name='ferry_gemm_operation' id='c5260a19'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_AG_GEMM' value='0'/>
      <enumerator name='FERRY_AG_GEMM_K' value='1'/>
      <enumerator name='FERRY_GEMM_AG' value='2'/>
      <enumerator name='FERRY_GEMM_RS' value='3'/>
      <enumerator name='FERRY_GEMM_AR' value='4'/>
      <enumerator name='FERRY_GEMM_A2A' value='5'/>
      <enumerator name='FERRY_A2A_GEMM' value='6'/>
    </enum-decl>
    <enum-decl name='ferry_issuer' id='043728c2'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_ISSUER_AUTO' value='0'/>
      <enumerator name='FERRY_ISSUER_HOST' value='1'/>
      <enumerator name='FERRY_ISSUER_KERNEL' value='2'/>
    </enum-decl>
    <enum-decl name='ferry_layout' id='33d9d79b'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_LAYOUT_NK' value='0'/>
      <enumerator name='FERRY_LAYOUT_KN' value='1'/>
    </enum-decl>
    <enum-decl name='ferry_link_kind' id='b55fda30'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_LINK_UNKNOWN' value='0'/>
      <enumerator name='FERRY_LINK_PCIE' value='1'/>
      <enumerator name='FERRY_LINK_XGMI' value='2'/>
      <enumerator name='FERRY_LINK_NVLINK' value='3'/>
    </enum-decl>
    <enum-decl name='ferry_memory' id='fb51125a'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_MEMORY_DEVICE' value='0'/>
      <enumerator name='FERRY_MEMORY_HOST' value='1'/>
    </enum-decl>
    <enum-decl name='ferry_mover' id='33567256'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_MOVER_AUTO' value='0'/>
      <enumerator name='FERRY_MOVER_ENGINE' value='1'/>
      <enumerator name='FERRY_MOVER_CU' value='2'/>
      <enumerator name='FERRY_MOVER_LOAD' value='3'/>
    </enum-decl>
    <enum-decl name='ferry_multiplier' id='9efbaf12'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_MULTIPLIER_AUTO' value='0'/>
      <enumerator name='FERRY_MULTIPLIER_FERRY' value='1'/>
      <enumerator name='FERRY_MULTIPLIER_VENDOR' value='2'/>
    </enum-decl>
    <enum-decl name='ferry_origin' id='a575d9b3'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_ORIGIN_MODEL' value='0'/>
      <enumerator name='FERRY_ORIGIN_CALLER' value='1'/>
      <enumerator name='FERRY_ORIGIN_EXACT' value='2'/>
      <enumerator name='FERRY_ORIGIN_NEAREST' value='3'/>
    </enum-decl>
    <enum-decl name='ferry_phases' id='455c2fc5'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_PHASES_OVERLAPPED' value='0'/>
      <enumerator name='FERRY_PHASES_SERIAL' value='1'/>
      <enumerator name='FERRY_PHASES_TRANSFER_ONLY' value='2'/>
      <enumerator name='FERRY_PHASES_GEMM_ONLY' value='3'/>
    </enum-decl>
    <enum-decl name='ferry_route' id='3e273fd2'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_ROUTE_AUTO' value='0'/>
      <enumerator name='FERRY_ROUTE_DIRECT' value='1'/>
      <enumerator name='FERRY_ROUTE_RING' value='2'/>
    </enum-decl>
    <enum-decl name='ferry_scaling' id='a98cd6ae'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_SCALING_TENSOR' value='0'/>
      <enumerator name='FERRY_SCALING_ROWS' value='1'/>
      <enumerator name='FERRY_SCALING_BLOCKS' value='2'/>
    </enum-decl>
    <enum-decl name='ferry_status' id='98bcab83'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FERRY_OK' value='0'/>
      <enumerator name='FERRY_ERROR_INVALID_ARGUMENT' value='1'/>
      <enumerator name='FERRY_ERROR_UNSUPPORTED' value='2'/>
      <enumerator name='FERRY_ERROR_OUT_OF_MEMORY' value='3'/>
      <enumerator name='FERRY_ERROR_SYSTEM' value='4'/>
      <enumerator name='FERRY_ERROR_TIMEOUT' value='5'/>
      <enumerator name='FERRY_ERROR_MISMATCH' value='6'/>
      <enumerator name='FERRY_ERROR_ABORTED' value='7'/>
      <enumerator name='FERRY_ERROR_INTERNAL' value='8'/>
    </enum-decl>
    <type-decl name='float' size-in-bits='32' id='a6c45d85'/>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <class-decl name='ferry_block' size-in-bits='256' is-struct='yes' visibility='default' id='cb5f7ecd'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='row' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='rows' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='column' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='columns' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_collective_args' size-in-bits='640' is-struct='yes' visibility='default' id='0d24bd38'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='operation' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='dtype' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='count' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='counts' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='input' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='output' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='row_length' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='tuning' type-id='e36cb6da' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='norm' type-id='66e314bf' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_event' size-in-bits='448' is-struct='yes' visibility='default' id='74010dec'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='kind' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='lane' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='begin_ns' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='end_ns' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='peer' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='chunk' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='row' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='column' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_gemm_args' size-in-bits='2752' is-struct='yes' visibility='default' id='65289cb2'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='operation' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='m' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='n' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='k' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='m_counts' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='n_counts' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='k_counts' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='dtype' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='b_layout' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='a' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='lda' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='b' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='ldb' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='bias' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='c' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='ldc' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='gathered_a' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='ld_gathered' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='tuning' type-id='e36cb6da' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='average' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='more_pairs' type-id='759f0a36' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='more_pair_count' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='activation' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='up' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='ld_up' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='a_dtype' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1728'>
        <var-decl name='b_dtype' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1792'>
        <var-decl name='a_scales' type-id='15582636' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2048'>
        <var-decl name='b_scales' type-id='15582636' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2304'>
        <var-decl name='up_scales' type-id='15582636' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2560'>
        <var-decl name='fast_accumulation' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2624'>
        <var-decl name='norm' type-id='66e314c0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2688'>
        <var-decl name='own_bias' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_gemm_blocks' size-in-bits='1152' is-struct='yes' visibility='default' id='03341ca1'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='a' type-id='cec143d2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='b' type-id='cec143d2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='c' type-id='cec143d2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='product' type-id='cec143d2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='product_k' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_gemm_operation_info' size-in-bits='384' is-struct='yes' visibility='default' id='2195bdf9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='summary' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='a_split' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='b_split' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='c_split' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='sums' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='moves_a' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='gathers_a' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_gemm_pair' size-in-bits='768' is-struct='yes' visibility='default' id='659620d7'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='n' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='n_counts' type-id='505bed1a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='b' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='ldb' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='bias' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='c' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='ldc' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='b_scales' type-id='15582636' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_gpu_info' size-in-bits='448' is-struct='yes' visibility='default' id='ffb6cbbb'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='pci' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='vendor_id' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='device_id' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='partition' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='numa' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='compute_units' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='engines' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='memory_bytes' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_handle' size-in-bits='512' is-struct='yes' visibility='default' id='114a605a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='layout' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='rank' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ranks' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='signal_count' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='block_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='block_offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='signal_offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='control' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='board' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='check_ticks' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='memory' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_link_info' size-in-bits='320' is-struct='yes' visibility='default' id='b42afc99'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='kind' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='engine' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='queue' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='ring' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bandwidth_mbps' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='reason' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_norm' size-in-bits='448' is-struct='yes' visibility='default' id='e70c6d1a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='residual' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='weight' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='total' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='eps' type-id='a6c45d85' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='unit_offset' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='quantize' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='scales' type-id='361f7a7d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_plan_info' size-in-bits='768' is-struct='yes' visibility='default' id='3b45cad4'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='mover' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='carrier' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='issuer' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='form' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='direction' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='route' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='chunks' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='tile_m' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='tile_n' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='compute_units' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='mover_units' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='staged' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='gemm' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='origin' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='reason' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='figures' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='compared' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='through_host' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_queue_info' size-in-bits='192' is-struct='yes' visibility='default' id='007f1150'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='peer' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='carrier' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='description' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_scales' size-in-bits='256' is-struct='yes' visibility='default' id='ce90e9c7'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='data' type-id='bc47ccdc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='scaling' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='row_stride' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='block_stride' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_topology_options' size-in-bits='256' is-struct='yes' visibility='default' id='9587137c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='xml' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='kfd' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='machine' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_transfer' size-in-bits='576' is-struct='yes' visibility='default' id='93ef7e67'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='to' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='from' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='width' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='height' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='to_pitch' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='from_pitch' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='signals' type-id='dcd26441' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='signal_index' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='signal_value' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_triggered_transfer' size-in-bits='640' is-struct='yes' visibility='default' id='16928b79'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='peer' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='get' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='gate' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='announce' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='arrival' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='to' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='from' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='width' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='height' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='to_pitch' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='from_pitch' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_tuning' size-in-bits='576' is-struct='yes' visibility='default' id='103f2ca5'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='direction' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='route' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='phases' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='k_slices' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='chunk_bytes' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='tile_m' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='tile_n' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='group_m' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='trace' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='mover' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='issuer' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='form' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='mover_units' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='gemm' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='queues' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_world_info' size-in-bits='832' is-struct='yes' visibility='default' id='305bfc2d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='rank' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='ranks' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='backend' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='device_name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='device' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='visible_devices' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='ranks_on_device' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='compute_units' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='stream' type-id='2475d455' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='node' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='nodes' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='network_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='network_chunks' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='architecture' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='tiles' type-id='1f526493' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='no_peer_access' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ferry_world_options' size-in-bits='960' is-struct='yes' visibility='default' id='dfddd50d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='rank' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='ranks' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='backend' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='device' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='all_gather' type-id='4d9eaef3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='all_gather_context' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='rendezvous' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='device_heap_bytes' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='host_heap_bytes' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='workspace_bytes' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='settings' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='passive_peers' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='736'>
        <var-decl name='kernel_queues' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='mpi_family' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='mpi_comm' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='tuning_table' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='__uint32_t' type-id='f0981eeb' id='62f1140c'/>
    <typedef-decl name='__uint64_t' type-id='f0981eec' id='8910171f'/>
    <typedef-decl name='ferry_activation' type-id='c9cf2811' id='da3cdb8d'/>
    <typedef-decl name='ferry_all_gather_fn' type-id='24966f97' id='4d9eaef3'/>
    <typedef-decl name='ferry_block' type-id='cb5f7ecd' id='cec143d2'/>
    <typedef-decl name='ferry_carrier' type-id='52f19bd3' id='25334e87'/>
    <typedef-decl name='ferry_collective_args' type-id='0d24bd38' id='c5eaeaff'/>
    <typedef-decl name='ferry_collective_operation' type-id='bb76d45f' id='04196a0b'/>
    <typedef-decl name='ferry_dimension' type-id='65ecce67' id='40d076b3'/>
    <typedef-decl name='ferry_direction' type-id='2f5cfc56' id='20fd7a9a'/>
    <typedef-decl name='ferry_dtype' type-id='e53fc787' id='52dc345b'/>
    <typedef-decl name='ferry_event' type-id='74010dec' id='6b3f898f'/>
    <typedef-decl name='ferry_event_fn' type-id='55cf12c8' id='d6fb0924'/>
    <typedef-decl name='ferry_event_kind' type-id='9df0fc2e' id='dfb9a372'/>
    <typedef-decl name='ferry_form' type-id='d7b33eeb' id='cf29b6f7'/>
    <typedef-decl name='ferry_gemm_args' type-id='65289cb2' id='b2147f79'/>
    <typedef-decl name='ferry_gemm_blocks' type-id='03341ca1' id='64bf9e2a'/>
    <typedef-decl name='ferry_gemm_operation' type-id='c5260a19' id='6d72c61d'/>
    <typedef-decl name='ferry_gemm_operation_info' type-id='2195bdf9' id='b0eb0596'/>
    <typedef-decl name='ferry_gemm_pair' type-id='659620d7' id='6c92a548'/>
    <typedef-decl name='ferry_gpu_info' type-id='ffb6cbbb' id='541a542e'/>
    <typedef-decl name='ferry_handle' type-id='114a605a' id='b2b875e3'/>
    <typedef-decl name='ferry_issuer' type-id='043728c2' id='75d68a86'/>
    <typedef-decl name='ferry_layout' type-id='33d9d79b' id='bc17e8af'/>
    <typedef-decl name='ferry_link_info' type-id='b42afc99' id='f265320a'/>
    <typedef-decl name='ferry_link_kind' type-id='b55fda30' id='470397a4'/>
    <typedef-decl name='ferry_memory' type-id='fb51125a' id='97159abe'/>
    <typedef-decl name='ferry_mover' type-id='33567256' id='f5b3d582'/>
    <typedef-decl name='ferry_multiplier' type-id='9efbaf12' id='264bee76'/>
    <typedef-decl name='ferry_norm' type-id='e70c6d1a' id='36d679df'/>
    <typedef-decl name='ferry_origin' type-id='a575d9b3' id='6b67617f'/>
    <typedef-decl name='ferry_phases' type-id='455c2fc5' id='8768fc01'/>
    <typedef-decl name='ferry_plan_info' type-id='3b45cad4' id='3e4a8383'/>
    <typedef-decl name='ferry_queue' type-id='20ddb53b' id='275a63c8'/>
    <typedef-decl name='ferry_queue_info' type-id='007f1150' id='1aea5eb5'/>
    <typedef-decl name='ferry_route' type-id='3e273fd2' id='1d8938ee'/>
    <typedef-decl name='ferry_scales' type-id='ce90e9c7' id='15582636'/>
    <typedef-decl name='ferry_scaling' type-id='a98cd6ae' id='16701c12'/>
    <typedef-decl name='ferry_signals' type-id='2e1a05b9' id='590ecbbe'/>
    <typedef-decl name='ferry_status' type-id='98bcab83' id='7c4983df'/>
    <typedef-decl name='ferry_stream' type-id='eaa32e2f' id='2475d455'/>
    <typedef-decl name='ferry_topology' type-id='fbe06a59' id='fff845b4'/>
    <typedef-decl name='ferry_topology_options' type-id='9587137c' id='5e249709'/>
    <typedef-decl name='ferry_transfer' type-id='93ef7e67' id='5a188216'/>
    <typedef-decl name='ferry_triggered' type-id='cab58d79' id='f4da1352'/>
    <typedef-decl name='ferry_triggered_transfer' type-id='16928b79' id='fa3a160c'/>
    <typedef-decl name='ferry_tuning' type-id='103f2ca5' id='9ebea084'/>
    <typedef-decl name='ferry_world' type-id='dda854b0' id='4fa12543'/>
    <typedef-decl name='ferry_world_info' type-id='305bfc2d' id='a75e5868'/>
    <typedef-decl name='ferry_world_options' type-id='dfddd50d' id='61f4ceca'/>
    <typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <typedef-decl name='size_t' type-id='f0981eec' id='b59d7dce'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unnamed-enum-underlying-type-64' is-anonymous='yes' size-in-bits='64' alignment-in-bits='64' id='94b8df49'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eeb'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eec'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <pointer-type-def type-id='403dbc71' size-in-bits='64' id='e5f872ed'/>
    <pointer-type-def type-id='80f4b756' size-in-bits='64' id='7d3cd834'/>
    <qualified-type-def type-id='c5eaeaff' const='yes' id='49c29ecf'/>
    <pointer-type-def type-id='49c29ecf' size-in-bits='64' id='0260227f'/>
    <qualified-type-def type-id='6b3f898f' const='yes' id='c889537f'/>
    <pointer-type-def type-id='c889537f' size-in-bits='64' id='052e2ecf'/>
    <qualified-type-def type-id='b2147f79' const='yes' id='3f151949'/>
    <pointer-type-def type-id='3f151949' size-in-bits='64' id='b136f6d9'/>
    <qualified-type-def type-id='6c92a548' const='yes' id='dce98698'/>
    <pointer-type-def type-id='dce98698' size-in-bits='64' id='759f0a36'/>
    <qualified-type-def type-id='e70c6d1a' const='yes' id='cc644b8f'/>
    <qualified-type-def type-id='36d679df' const='yes' id='cc644b90'/>
    <pointer-type-def type-id='cc644b8f' size-in-bits='64' id='66e314c0'/>
    <pointer-type-def type-id='cc644b90' size-in-bits='64' id='66e314bf'/>
    <qualified-type-def type-id='275a63c8' const='yes' id='d8835d98'/>
    <pointer-type-def type-id='d8835d98' size-in-bits='64' id='88cc7f36'/>
    <qualified-type-def type-id='590ecbbe' const='yes' id='9e5e05ee'/>
    <pointer-type-def type-id='9e5e05ee' size-in-bits='64' id='1203138c'/>
    <qualified-type-def type-id='fff845b4' const='yes' id='3bf7f8e4'/>
    <pointer-type-def type-id='3bf7f8e4' size-in-bits='64' id='355cac4a'/>
    <qualified-type-def type-id='5e249709' const='yes' id='df4a6e79'/>
    <pointer-type-def type-id='df4a6e79' size-in-bits='64' id='d52baca9'/>
    <qualified-type-def type-id='5a188216' const='yes' id='050fe6e6'/>
    <pointer-type-def type-id='050fe6e6' size-in-bits='64' id='c4085324'/>
    <qualified-type-def type-id='fa3a160c' const='yes' id='e838749c'/>
    <pointer-type-def type-id='e838749c' size-in-bits='64' id='46dfba82'/>
    <qualified-type-def type-id='9ebea084' const='yes' id='223c9dd4'/>
    <pointer-type-def type-id='223c9dd4' size-in-bits='64' id='e36cb6da'/>
    <qualified-type-def type-id='4fa12543' const='yes' id='1b492073'/>
    <pointer-type-def type-id='1b492073' size-in-bits='64' id='4d1dec1b'/>
    <qualified-type-def type-id='61f4ceca' const='yes' id='1f8ffefa'/>
    <pointer-type-def type-id='1f8ffefa' size-in-bits='64' id='7fae2170'/>
    <qualified-type-def type-id='a6c45d85' const='yes' id='73f3791e'/>
    <pointer-type-def type-id='73f3791e' size-in-bits='64' id='bc47ccdc'/>
    <qualified-type-def type-id='3ff5601b' const='yes' id='922df12b'/>
    <pointer-type-def type-id='922df12b' size-in-bits='64' id='1f526493'/>
    <qualified-type-def type-id='9da381c4' const='yes' id='f07b7694'/>
    <pointer-type-def type-id='f07b7694' size-in-bits='64' id='505bed1a'/>
    <pointer-type-def type-id='da3cdb8d' size-in-bits='64' id='ec01411a'/>
    <pointer-type-def type-id='cec143d2' size-in-bits='64' id='b14eef3d'/>
    <pointer-type-def type-id='25334e87' size-in-bits='64' id='518bf106'/>
    <pointer-type-def type-id='c5eaeaff' size-in-bits='64' id='d12d72ae'/>
    <pointer-type-def type-id='04196a0b' size-in-bits='64' id='a7c09898'/>
    <pointer-type-def type-id='40d076b3' size-in-bits='64' id='38910e8e'/>
    <pointer-type-def type-id='20fd7a9a' size-in-bits='64' id='2ff32bd5'/>
    <pointer-type-def type-id='52dc345b' size-in-bits='64' id='203a3d0e'/>
    <pointer-type-def type-id='6b3f898f' size-in-bits='64' id='71ba73aa'/>
    <pointer-type-def type-id='dfb9a372' size-in-bits='64' id='b944776f'/>
    <pointer-type-def type-id='cf29b6f7' size-in-bits='64' id='10801c60'/>
    <pointer-type-def type-id='b2147f79' size-in-bits='64' id='f0482820'/>
    <pointer-type-def type-id='64bf9e2a' size-in-bits='64' id='437e59b9'/>
    <pointer-type-def type-id='6d72c61d' size-in-bits='64' id='e4359c32'/>
    <pointer-type-def type-id='b0eb0596' size-in-bits='64' id='d3bd7f41'/>
    <pointer-type-def type-id='6c92a548' size-in-bits='64' id='b62efc2f'/>
    <pointer-type-def type-id='541a542e' size-in-bits='64' id='b97eae5b'/>
    <pointer-type-def type-id='b2b875e3' size-in-bits='64' id='5dab56d8'/>
    <pointer-type-def type-id='75d68a86' size-in-bits='64' id='d932bd87'/>
    <pointer-type-def type-id='bc17e8af' size-in-bits='64' id='604332b8'/>
    <pointer-type-def type-id='f265320a' size-in-bits='64' id='bc4de1b1'/>
    <pointer-type-def type-id='470397a4' size-in-bits='64' id='38cfd457'/>
    <pointer-type-def type-id='97159abe' size-in-bits='64' id='4c1957ff'/>
    <pointer-type-def type-id='f5b3d582' size-in-bits='64' id='4799f2e1'/>
    <pointer-type-def type-id='264bee76' size-in-bits='64' id='3fb2977b'/>
    <pointer-type-def type-id='36d679df' size-in-bits='64' id='e17a63f8'/>
    <pointer-type-def type-id='6b67617f' size-in-bits='64' id='544a6a54'/>
    <pointer-type-def type-id='8768fc01' size-in-bits='64' id='c93b5d4e'/>
    <pointer-type-def type-id='3e4a8383' size-in-bits='64' id='759b4742'/>
    <pointer-type-def type-id='275a63c8' size-in-bits='64' id='b51a440b'/>
    <pointer-type-def type-id='b51a440b' size-in-bits='64' id='39593ff3'/>
    <pointer-type-def type-id='1aea5eb5' size-in-bits='64' id='1ec0e8a6'/>
    <pointer-type-def type-id='1d8938ee' size-in-bits='64' id='ab002501'/>
    <pointer-type-def type-id='15582636' size-in-bits='64' id='5853119f'/>
    <pointer-type-def type-id='16701c12' size-in-bits='64' id='3deb2f41'/>
    <pointer-type-def type-id='590ecbbe' size-in-bits='64' id='dcd26441'/>
    <pointer-type-def type-id='dcd26441' size-in-bits='64' id='0a341471'/>
    <pointer-type-def type-id='7c4983df' size-in-bits='64' id='0ffaa614'/>
    <pointer-type-def type-id='2475d455' size-in-bits='64' id='1d607f9a'/>
    <pointer-type-def type-id='fff845b4' size-in-bits='64' id='1ca58d91'/>
    <pointer-type-def type-id='1ca58d91' size-in-bits='64' id='d39e1d61'/>
    <pointer-type-def type-id='5e249709' size-in-bits='64' id='a2a1887a'/>
    <pointer-type-def type-id='5a188216' size-in-bits='64' id='eb90ad1f'/>
    <pointer-type-def type-id='f4da1352' size-in-bits='64' id='4139ada1'/>
    <pointer-type-def type-id='4139ada1' size-in-bits='64' id='38cc31d1'/>
    <pointer-type-def type-id='fa3a160c' size-in-bits='64' id='d2017d31'/>
    <pointer-type-def type-id='9ebea084' size-in-bits='64' id='9e0aece5'/>
    <pointer-type-def type-id='4fa12543' size-in-bits='64' id='617562b6'/>
    <pointer-type-def type-id='617562b6' size-in-bits='64' id='07ca3b94'/>
    <pointer-type-def type-id='a75e5868' size-in-bits='64' id='7be880fd'/>
    <pointer-type-def type-id='61f4ceca' size-in-bits='64' id='cf728b1d'/>
    <pointer-type-def type-id='a6c45d85' size-in-bits='64' id='361f7a7d'/>
    <pointer-type-def type-id='ce1aacf3' size-in-bits='64' id='24966f97'/>
    <pointer-type-def type-id='3ff5601b' size-in-bits='64' id='4aafb922'/>
    <pointer-type-def type-id='9da381c4' size-in-bits='64' id='cb785ebf'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <pointer-type-def type-id='dd02c671' size-in-bits='64' id='fa8bf155'/>
    <pointer-type-def type-id='ae740c0f' size-in-bits='64' id='35617ccb'/>
    <pointer-type-def type-id='0dea72b4' size-in-bits='64' id='f5694196'/>
    <pointer-type-def type-id='6fc0d580' size-in-bits='64' id='449ba58a'/>
    <pointer-type-def type-id='331cdae8' size-in-bits='64' id='2839b95a'/>
    <pointer-type-def type-id='238c50fa' size-in-bits='64' id='34e0ce84'/>
    <pointer-type-def type-id='ce4f4826' size-in-bits='64' id='b97db9b8'/>
    <pointer-type-def type-id='01d31391' size-in-bits='64' id='9a2550ed'/>
    <pointer-type-def type-id='c46bf922' size-in-bits='64' id='73c79c3c'/>
    <pointer-type-def type-id='145b86c0' size-in-bits='64' id='b52dc28a'/>
    <pointer-type-def type-id='9938da10' size-in-bits='64' id='1493fc42'/>
    <pointer-type-def type-id='9e9f951b' size-in-bits='64' id='31e66527'/>
    <pointer-type-def type-id='93d4f50a' size-in-bits='64' id='f3a7de34'/>
    <pointer-type-def type-id='c9a2a2b8' size-in-bits='64' id='cf4b534a'/>
    <pointer-type-def type-id='80b67a24' size-in-bits='64' id='b057958e'/>
    <pointer-type-def type-id='d7272213' size-in-bits='64' id='7361f057'/>
    <pointer-type-def type-id='d288f9c0' size-in-bits='64' id='0e40bf0a'/>
    <pointer-type-def type-id='35127821' size-in-bits='64' id='245edaa5'/>
    <pointer-type-def type-id='bbc21fb6' size-in-bits='64' id='eefecad8'/>
    <pointer-type-def type-id='6e7d777f' size-in-bits='64' id='38ce478b'/>
    <pointer-type-def type-id='0122c3f3' size-in-bits='64' id='b554e697'/>
    <pointer-type-def type-id='2e5304bc' size-in-bits='64' id='e36deb66'/>
    <pointer-type-def type-id='4db1dcfc' size-in-bits='64' id='fef2dfce'/>
    <pointer-type-def type-id='2c6afe67' size-in-bits='64' id='bedc357b'/>
    <pointer-type-def type-id='7816550a' size-in-bits='64' id='114fc674'/>
    <pointer-type-def type-id='97d6c77c' size-in-bits='64' id='b08d8bfe'/>
    <pointer-type-def type-id='8c5fa759' size-in-bits='64' id='c4f74a8d'/>
    <pointer-type-def type-id='8c5fa75a' size-in-bits='64' id='c4f74a8e'/>
    <pointer-type-def type-id='9b7d6765' size-in-bits='64' id='36f88e91'/>
    <pointer-type-def type-id='f21273ba' size-in-bits='64' id='108e7b14'/>
    <pointer-type-def type-id='2e9424dd' size-in-bits='64' id='7026b271'/>
    <pointer-type-def type-id='209a60cd' size-in-bits='64' id='630cd849'/>
    <pointer-type-def type-id='5e6e6587' size-in-bits='64' id='44300513'/>
    <pointer-type-def type-id='276427e1' size-in-bits='64' id='1db260e5'/>
    <pointer-type-def type-id='0f2b6816' size-in-bits='64' id='4c7320c8'/>
    <pointer-type-def type-id='b61c7f4c' size-in-bits='64' id='824a8bfe'/>
    <pointer-type-def type-id='6561a806' size-in-bits='64' id='1bd903b8'/>
    <pointer-type-def type-id='023798fa' size-in-bits='64' id='9f364d24'/>
    <pointer-type-def type-id='6c187246' size-in-bits='64' id='c187ff60'/>
    <pointer-type-def type-id='4b3b215f' size-in-bits='64' id='044ee14b'/>
    <pointer-type-def type-id='e3e08426' size-in-bits='64' id='55cf12c8'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <pointer-type-def type-id='eaa32e2f' size-in-bits='64' id='63e171df'/>
    <class-decl name='ferry_queue' is-struct='yes' visibility='default' is-declaration-only='yes' id='20ddb53b'/>
    <class-decl name='ferry_signals' is-struct='yes' visibility='default' is-declaration-only='yes' id='2e1a05b9'/>
    <class-decl name='ferry_topology' is-struct='yes' visibility='default' is-declaration-only='yes' id='fbe06a59'/>
    <class-decl name='ferry_triggered' is-struct='yes' visibility='default' is-declaration-only='yes' id='cab58d79'/>
    <class-decl name='ferry_world' is-struct='yes' visibility='default' is-declaration-only='yes' id='dda854b0'/>
    <type-decl name='void' id='48b5725f'/>
    <var-decl name='ferry_alloc_in_FERRY_0_1' type-id='fef2dfce' mangled-name='ferry_alloc_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_alloc_in_FERRY_0_1'/>
    <var-decl name='ferry_barrier_in_FERRY_0_1' type-id='bedc357b' mangled-name='ferry_barrier_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_barrier_in_FERRY_0_1'/>
    <var-decl name='ferry_collective_in_FERRY_0_1' type-id='245edaa5' mangled-name='ferry_collective_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_collective_in_FERRY_0_1'/>
    <var-decl name='ferry_collective_begin_in_FERRY_0_1' type-id='245edaa5' mangled-name='ferry_collective_begin_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_collective_begin_in_FERRY_0_1'/>
    <var-decl name='ferry_collective_explain_in_FERRY_0_1' type-id='0e40bf0a' mangled-name='ferry_collective_explain_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_collective_explain_in_FERRY_0_1'/>
    <var-decl name='ferry_collective_workspace_in_FERRY_0_1' type-id='fa8bf155' mangled-name='ferry_collective_workspace_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_collective_workspace_in_FERRY_0_1'/>
    <var-decl name='ferry_copy_in_FERRY_0_1' type-id='7026b271' mangled-name='ferry_copy_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_copy_in_FERRY_0_1'/>
    <var-decl name='ferry_finish_in_FERRY_0_1' type-id='bedc357b' mangled-name='ferry_finish_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_finish_in_FERRY_0_1'/>
    <var-decl name='ferry_free_in_FERRY_0_1' type-id='bedc357b' mangled-name='ferry_free_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_free_in_FERRY_0_1'/>
    <var-decl name='ferry_gemm_in_FERRY_0_1' type-id='38ce478b' mangled-name='ferry_gemm_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_gemm_in_FERRY_0_1'/>
    <var-decl name='ferry_gemm_explain_in_FERRY_0_1' type-id='eefecad8' mangled-name='ferry_gemm_explain_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_gemm_explain_in_FERRY_0_1'/>
    <var-decl name='ferry_gemm_get_blocks_in_FERRY_0_1' type-id='f5694196' mangled-name='ferry_gemm_get_blocks_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_gemm_get_blocks_in_FERRY_0_1'/>
    <var-decl name='ferry_gemm_operation_count_in_FERRY_0_1' type-id='1db260e5' mangled-name='ferry_gemm_operation_count_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_gemm_operation_count_in_FERRY_0_1'/>
    <var-decl name='ferry_gemm_operation_get_info_in_FERRY_0_1' type-id='44300513' mangled-name='ferry_gemm_operation_get_info_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_gemm_operation_get_info_in_FERRY_0_1'/>
    <var-decl name='ferry_gemm_workspace_in_FERRY_0_1' type-id='35617ccb' mangled-name='ferry_gemm_workspace_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_gemm_workspace_in_FERRY_0_1'/>
    <var-decl name='ferry_get_in_FERRY_0_1' type-id='31e66527' mangled-name='ferry_get_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_get_in_FERRY_0_1'/>
    <var-decl name='ferry_grow_workspace_in_FERRY_0_1' type-id='c4f74a8d' mangled-name='ferry_grow_workspace_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_grow_workspace_in_FERRY_0_1'/>
    <var-decl name='ferry_last_error_in_FERRY_0_1' type-id='e5f872ed' mangled-name='ferry_last_error_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_last_error_in_FERRY_0_1'/>
    <var-decl name='ferry_launcher_options_in_FERRY_0_1' type-id='630cd849' mangled-name='ferry_launcher_options_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_launcher_options_in_FERRY_0_1'/>
    <var-decl name='ferry_peer_pointer_in_FERRY_0_1' type-id='108e7b14' mangled-name='ferry_peer_pointer_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_peer_pointer_in_FERRY_0_1'/>
    <var-decl name='ferry_put_in_FERRY_0_1' type-id='31e66527' mangled-name='ferry_put_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_put_in_FERRY_0_1'/>
    <var-decl name='ferry_queue_create_in_FERRY_0_1' type-id='114fc674' mangled-name='ferry_queue_create_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_queue_create_in_FERRY_0_1'/>
    <var-decl name='ferry_queue_destroy_in_FERRY_0_1' type-id='824a8bfe' mangled-name='ferry_queue_destroy_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_queue_destroy_in_FERRY_0_1'/>
    <var-decl name='ferry_queue_get_info_in_FERRY_0_1' type-id='449ba58a' mangled-name='ferry_queue_get_info_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_queue_get_info_in_FERRY_0_1'/>
    <var-decl name='ferry_quiet_in_FERRY_0_1' type-id='f3a7de34' mangled-name='ferry_quiet_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_quiet_in_FERRY_0_1'/>
    <var-decl name='ferry_signals_create_in_FERRY_0_1' type-id='b08d8bfe' mangled-name='ferry_signals_create_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_signals_create_in_FERRY_0_1'/>
    <var-decl name='ferry_signals_destroy_in_FERRY_0_1' type-id='1bd903b8' mangled-name='ferry_signals_destroy_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_signals_destroy_in_FERRY_0_1'/>
    <var-decl name='ferry_skip_in_FERRY_0_1' type-id='bedc357b' mangled-name='ferry_skip_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_skip_in_FERRY_0_1'/>
    <var-decl name='ferry_split_in_FERRY_0_1' type-id='4c7320c8' mangled-name='ferry_split_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_split_in_FERRY_0_1'/>
    <var-decl name='ferry_synchronize_in_FERRY_0_1' type-id='bedc357b' mangled-name='ferry_synchronize_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_synchronize_in_FERRY_0_1'/>
    <var-decl name='ferry_topology_capture_in_FERRY_0_1' type-id='2839b95a' mangled-name='ferry_topology_capture_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_topology_capture_in_FERRY_0_1'/>
    <var-decl name='ferry_topology_destroy_in_FERRY_0_1' type-id='9f364d24' mangled-name='ferry_topology_destroy_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_topology_destroy_in_FERRY_0_1'/>
    <var-decl name='ferry_topology_get_gpu_in_FERRY_0_1' type-id='b97db9b8' mangled-name='ferry_topology_get_gpu_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_topology_get_gpu_in_FERRY_0_1'/>
    <var-decl name='ferry_topology_get_link_in_FERRY_0_1' type-id='9a2550ed' mangled-name='ferry_topology_get_link_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_topology_get_link_in_FERRY_0_1'/>
    <var-decl name='ferry_topology_gpu_count_in_FERRY_0_1' type-id='34e0ce84' mangled-name='ferry_topology_gpu_count_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_topology_gpu_count_in_FERRY_0_1'/>
    <var-decl name='ferry_topology_load_in_FERRY_0_1' type-id='73c79c3c' mangled-name='ferry_topology_load_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_topology_load_in_FERRY_0_1'/>
    <var-decl name='ferry_trace_read_in_FERRY_0_1' type-id='e36deb66' mangled-name='ferry_trace_read_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_trace_read_in_FERRY_0_1'/>
    <var-decl name='ferry_triggered_begin_in_FERRY_0_1' type-id='b057958e' mangled-name='ferry_triggered_begin_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_triggered_begin_in_FERRY_0_1'/>
    <var-decl name='ferry_triggered_create_in_FERRY_0_1' type-id='b554e697' mangled-name='ferry_triggered_create_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_triggered_create_in_FERRY_0_1'/>
    <var-decl name='ferry_triggered_destroy_in_FERRY_0_1' type-id='c187ff60' mangled-name='ferry_triggered_destroy_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_triggered_destroy_in_FERRY_0_1'/>
    <var-decl name='ferry_version_in_FERRY_0_1' type-id='e5f872ed' mangled-name='ferry_version_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_version_in_FERRY_0_1'/>
    <var-decl name='ferry_wait_in_FERRY_0_1' type-id='cf4b534a' mangled-name='ferry_wait_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_wait_in_FERRY_0_1'/>
    <var-decl name='ferry_world_abort_in_FERRY_0_1' type-id='7361f057' mangled-name='ferry_world_abort_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_world_abort_in_FERRY_0_1'/>
    <var-decl name='ferry_world_check_in_FERRY_0_1' type-id='7361f057' mangled-name='ferry_world_check_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_world_check_in_FERRY_0_1'/>
    <var-decl name='ferry_world_create_in_FERRY_0_1' type-id='1493fc42' mangled-name='ferry_world_create_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_world_create_in_FERRY_0_1'/>
    <var-decl name='ferry_world_destroy_in_FERRY_0_1' type-id='044ee14b' mangled-name='ferry_world_destroy_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_world_destroy_in_FERRY_0_1'/>
    <var-decl name='ferry_world_get_handle_in_FERRY_0_1' type-id='36f88e91' mangled-name='ferry_world_get_handle_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_world_get_handle_in_FERRY_0_1'/>
    <var-decl name='ferry_world_get_info_in_FERRY_0_1' type-id='b52dc28a' mangled-name='ferry_world_get_info_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_world_get_info_in_FERRY_0_1'/>
    <var-decl name='ferry_world_leave_in_FERRY_0_1' type-id='7361f057' mangled-name='ferry_world_leave_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_world_leave_in_FERRY_0_1'/>
    <var-decl name='ferry_world_set_timeout_in_FERRY_0_1' type-id='c4f74a8e' mangled-name='ferry_world_set_timeout_in_FERRY_0_1' visibility='default' elf-symbol-id='ferry_world_set_timeout_in_FERRY_0_1'/>
    <var-decl name='enum_ferry_collective_operation' type-id='bb76d45f' mangled-name='enum_ferry_collective_operation' visibility='default' elf-symbol-id='enum_ferry_collective_operation'/>
    <var-decl name='struct_ferry_collective_args' type-id='0d24bd38' mangled-name='struct_ferry_collective_args' visibility='default' elf-symbol-id='struct_ferry_collective_args'/>
    <var-decl name='enum_ferry_status' type-id='98bcab83' mangled-name='enum_ferry_status' visibility='default' elf-symbol-id='enum_ferry_status'/>
    <var-decl name='struct_ferry_world_options' type-id='dfddd50d' mangled-name='struct_ferry_world_options' visibility='default' elf-symbol-id='struct_ferry_world_options'/>
    <var-decl name='struct_ferry_world_info' type-id='305bfc2d' mangled-name='struct_ferry_world_info' visibility='default' elf-symbol-id='struct_ferry_world_info'/>
    <var-decl name='enum_ferry_memory' type-id='fb51125a' mangled-name='enum_ferry_memory' visibility='default' elf-symbol-id='enum_ferry_memory'/>
    <var-decl name='enum_ferry_carrier' type-id='52f19bd3' mangled-name='enum_ferry_carrier' visibility='default' elf-symbol-id='enum_ferry_carrier'/>
    <var-decl name='struct_ferry_queue_info' type-id='007f1150' mangled-name='struct_ferry_queue_info' visibility='default' elf-symbol-id='struct_ferry_queue_info'/>
    <var-decl name='struct_ferry_transfer' type-id='93ef7e67' mangled-name='struct_ferry_transfer' visibility='default' elf-symbol-id='struct_ferry_transfer'/>
    <var-decl name='enum_ferry_dtype' type-id='e53fc787' mangled-name='enum_ferry_dtype' visibility='default' elf-symbol-id='enum_ferry_dtype'/>
    <var-decl name='enum_ferry_mover' type-id='33567256' mangled-name='enum_ferry_mover' visibility='default' elf-symbol-id='enum_ferry_mover'/>
    <var-decl name='enum_ferry_issuer' type-id='043728c2' mangled-name='enum_ferry_issuer' visibility='default' elf-symbol-id='enum_ferry_issuer'/>
    <var-decl name='enum_ferry_form' type-id='d7b33eeb' mangled-name='enum_ferry_form' visibility='default' elf-symbol-id='enum_ferry_form'/>
    <var-decl name='enum_ferry_direction' type-id='2f5cfc56' mangled-name='enum_ferry_direction' visibility='default' elf-symbol-id='enum_ferry_direction'/>
    <var-decl name='enum_ferry_route' type-id='3e273fd2' mangled-name='enum_ferry_route' visibility='default' elf-symbol-id='enum_ferry_route'/>
    <var-decl name='enum_ferry_phases' type-id='455c2fc5' mangled-name='enum_ferry_phases' visibility='default' elf-symbol-id='enum_ferry_phases'/>
    <var-decl name='enum_ferry_multiplier' type-id='9efbaf12' mangled-name='enum_ferry_multiplier' visibility='default' elf-symbol-id='enum_ferry_multiplier'/>
    <var-decl name='struct_ferry_tuning' type-id='103f2ca5' mangled-name='struct_ferry_tuning' visibility='default' elf-symbol-id='struct_ferry_tuning'/>
    <var-decl name='enum_ferry_origin' type-id='a575d9b3' mangled-name='enum_ferry_origin' visibility='default' elf-symbol-id='enum_ferry_origin'/>
    <var-decl name='struct_ferry_plan_info' type-id='3b45cad4' mangled-name='struct_ferry_plan_info' visibility='default' elf-symbol-id='struct_ferry_plan_info'/>
    <var-decl name='enum_ferry_gemm_operation' type-id='c5260a19' mangled-name='enum_ferry_gemm_operation' visibility='default' elf-symbol-id='enum_ferry_gemm_operation'/>
    <var-decl name='enum_ferry_dimension' type-id='65ecce67' mangled-name='enum_ferry_dimension' visibility='default' elf-symbol-id='enum_ferry_dimension'/>
    <var-decl name='struct_ferry_gemm_operation_info' type-id='2195bdf9' mangled-name='struct_ferry_gemm_operation_info' visibility='default' elf-symbol-id='struct_ferry_gemm_operation_info'/>
    <var-decl name='enum_ferry_layout' type-id='33d9d79b' mangled-name='enum_ferry_layout' visibility='default' elf-symbol-id='enum_ferry_layout'/>
    <var-decl name='enum_ferry_activation' type-id='c9cf2811' mangled-name='enum_ferry_activation' visibility='default' elf-symbol-id='enum_ferry_activation'/>
    <var-decl name='enum_ferry_scaling' type-id='a98cd6ae' mangled-name='enum_ferry_scaling' visibility='default' elf-symbol-id='enum_ferry_scaling'/>
    <var-decl name='struct_ferry_scales' type-id='ce90e9c7' mangled-name='struct_ferry_scales' visibility='default' elf-symbol-id='struct_ferry_scales'/>
    <var-decl name='struct_ferry_gemm_pair' type-id='659620d7' mangled-name='struct_ferry_gemm_pair' visibility='default' elf-symbol-id='struct_ferry_gemm_pair'/>
    <var-decl name='struct_ferry_gemm_args' type-id='65289cb2' mangled-name='struct_ferry_gemm_args' visibility='default' elf-symbol-id='struct_ferry_gemm_args'/>
    <var-decl name='struct_ferry_block' type-id='cb5f7ecd' mangled-name='struct_ferry_block' visibility='default' elf-symbol-id='struct_ferry_block'/>
    <var-decl name='struct_ferry_gemm_blocks' type-id='03341ca1' mangled-name='struct_ferry_gemm_blocks' visibility='default' elf-symbol-id='struct_ferry_gemm_blocks'/>
    <var-decl name='enum_ferry_event_kind' type-id='9df0fc2e' mangled-name='enum_ferry_event_kind' visibility='default' elf-symbol-id='enum_ferry_event_kind'/>
    <var-decl name='struct_ferry_event' type-id='74010dec' mangled-name='struct_ferry_event' visibility='default' elf-symbol-id='struct_ferry_event'/>
    <var-decl name='struct_ferry_handle' type-id='114a605a' mangled-name='struct_ferry_handle' visibility='default' elf-symbol-id='struct_ferry_handle'/>
    <var-decl name='struct_ferry_triggered_transfer' type-id='16928b79' mangled-name='struct_ferry_triggered_transfer' visibility='default' elf-symbol-id='struct_ferry_triggered_transfer'/>
    <var-decl name='struct_ferry_norm' type-id='e70c6d1a' mangled-name='struct_ferry_norm' visibility='default' elf-symbol-id='struct_ferry_norm'/>
    <var-decl name='struct_ferry_topology_options' type-id='9587137c' mangled-name='struct_ferry_topology_options' visibility='default' elf-symbol-id='struct_ferry_topology_options'/>
    <var-decl name='struct_ferry_gpu_info' type-id='ffb6cbbb' mangled-name='struct_ferry_gpu_info' visibility='default' elf-symbol-id='struct_ferry_gpu_info'/>
    <var-decl name='enum_ferry_link_kind' type-id='b55fda30' mangled-name='enum_ferry_link_kind' visibility='default' elf-symbol-id='enum_ferry_link_kind'/>
    <var-decl name='struct_ferry_link_info' type-id='b42afc99' mangled-name='struct_ferry_link_info' visibility='default' elf-symbol-id='struct_ferry_link_info'/>
    <var-decl name='typedef_ferry_collective_operation' type-id='a7c09898' mangled-name='typedef_ferry_collective_operation' visibility='default' elf-symbol-id='typedef_ferry_collective_operation'/>
    <var-decl name='typedef_ferry_collective_args' type-id='d12d72ae' mangled-name='typedef_ferry_collective_args' visibility='default' elf-symbol-id='typedef_ferry_collective_args'/>
    <var-decl name='typedef_ferry_status' type-id='0ffaa614' mangled-name='typedef_ferry_status' visibility='default' elf-symbol-id='typedef_ferry_status'/>
    <var-decl name='typedef_ferry_world' type-id='617562b6' mangled-name='typedef_ferry_world' visibility='default' elf-symbol-id='typedef_ferry_world'/>
    <var-decl name='typedef_ferry_stream' type-id='1d607f9a' mangled-name='typedef_ferry_stream' visibility='default' elf-symbol-id='typedef_ferry_stream'/>
    <var-decl name='typedef_ferry_world_options' type-id='cf728b1d' mangled-name='typedef_ferry_world_options' visibility='default' elf-symbol-id='typedef_ferry_world_options'/>
    <var-decl name='typedef_ferry_world_info' type-id='7be880fd' mangled-name='typedef_ferry_world_info' visibility='default' elf-symbol-id='typedef_ferry_world_info'/>
    <var-decl name='typedef_ferry_memory' type-id='4c1957ff' mangled-name='typedef_ferry_memory' visibility='default' elf-symbol-id='typedef_ferry_memory'/>
    <var-decl name='typedef_ferry_signals' type-id='dcd26441' mangled-name='typedef_ferry_signals' visibility='default' elf-symbol-id='typedef_ferry_signals'/>
    <var-decl name='typedef_ferry_queue' type-id='b51a440b' mangled-name='typedef_ferry_queue' visibility='default' elf-symbol-id='typedef_ferry_queue'/>
    <var-decl name='typedef_ferry_carrier' type-id='518bf106' mangled-name='typedef_ferry_carrier' visibility='default' elf-symbol-id='typedef_ferry_carrier'/>
    <var-decl name='typedef_ferry_queue_info' type-id='1ec0e8a6' mangled-name='typedef_ferry_queue_info' visibility='default' elf-symbol-id='typedef_ferry_queue_info'/>
    <var-decl name='typedef_ferry_transfer' type-id='eb90ad1f' mangled-name='typedef_ferry_transfer' visibility='default' elf-symbol-id='typedef_ferry_transfer'/>
    <var-decl name='typedef_ferry_dtype' type-id='203a3d0e' mangled-name='typedef_ferry_dtype' visibility='default' elf-symbol-id='typedef_ferry_dtype'/>
    <var-decl name='typedef_ferry_mover' type-id='4799f2e1' mangled-name='typedef_ferry_mover' visibility='default' elf-symbol-id='typedef_ferry_mover'/>
    <var-decl name='typedef_ferry_issuer' type-id='d932bd87' mangled-name='typedef_ferry_issuer' visibility='default' elf-symbol-id='typedef_ferry_issuer'/>
    <var-decl name='typedef_ferry_form' type-id='10801c60' mangled-name='typedef_ferry_form' visibility='default' elf-symbol-id='typedef_ferry_form'/>
    <var-decl name='typedef_ferry_direction' type-id='2ff32bd5' mangled-name='typedef_ferry_direction' visibility='default' elf-symbol-id='typedef_ferry_direction'/>
    <var-decl name='typedef_ferry_route' type-id='ab002501' mangled-name='typedef_ferry_route' visibility='default' elf-symbol-id='typedef_ferry_route'/>
    <var-decl name='typedef_ferry_phases' type-id='c93b5d4e' mangled-name='typedef_ferry_phases' visibility='default' elf-symbol-id='typedef_ferry_phases'/>
    <var-decl name='typedef_ferry_multiplier' type-id='3fb2977b' mangled-name='typedef_ferry_multiplier' visibility='default' elf-symbol-id='typedef_ferry_multiplier'/>
    <var-decl name='typedef_ferry_tuning' type-id='9e0aece5' mangled-name='typedef_ferry_tuning' visibility='default' elf-symbol-id='typedef_ferry_tuning'/>
    <var-decl name='typedef_ferry_origin' type-id='544a6a54' mangled-name='typedef_ferry_origin' visibility='default' elf-symbol-id='typedef_ferry_origin'/>
    <var-decl name='typedef_ferry_plan_info' type-id='759b4742' mangled-name='typedef_ferry_plan_info' visibility='default' elf-symbol-id='typedef_ferry_plan_info'/>
    <var-decl name='typedef_ferry_gemm_operation' type-id='e4359c32' mangled-name='typedef_ferry_gemm_operation' visibility='default' elf-symbol-id='typedef_ferry_gemm_operation'/>
    <var-decl name='typedef_ferry_dimension' type-id='38910e8e' mangled-name='typedef_ferry_dimension' visibility='default' elf-symbol-id='typedef_ferry_dimension'/>
    <var-decl name='typedef_ferry_gemm_operation_info' type-id='d3bd7f41' mangled-name='typedef_ferry_gemm_operation_info' visibility='default' elf-symbol-id='typedef_ferry_gemm_operation_info'/>
    <var-decl name='typedef_ferry_layout' type-id='604332b8' mangled-name='typedef_ferry_layout' visibility='default' elf-symbol-id='typedef_ferry_layout'/>
    <var-decl name='typedef_ferry_activation' type-id='ec01411a' mangled-name='typedef_ferry_activation' visibility='default' elf-symbol-id='typedef_ferry_activation'/>
    <var-decl name='typedef_ferry_scaling' type-id='3deb2f41' mangled-name='typedef_ferry_scaling' visibility='default' elf-symbol-id='typedef_ferry_scaling'/>
    <var-decl name='typedef_ferry_scales' type-id='5853119f' mangled-name='typedef_ferry_scales' visibility='default' elf-symbol-id='typedef_ferry_scales'/>
    <var-decl name='typedef_ferry_gemm_pair' type-id='b62efc2f' mangled-name='typedef_ferry_gemm_pair' visibility='default' elf-symbol-id='typedef_ferry_gemm_pair'/>
    <var-decl name='typedef_ferry_gemm_args' type-id='f0482820' mangled-name='typedef_ferry_gemm_args' visibility='default' elf-symbol-id='typedef_ferry_gemm_args'/>
    <var-decl name='typedef_ferry_block' type-id='b14eef3d' mangled-name='typedef_ferry_block' visibility='default' elf-symbol-id='typedef_ferry_block'/>
    <var-decl name='typedef_ferry_gemm_blocks' type-id='437e59b9' mangled-name='typedef_ferry_gemm_blocks' visibility='default' elf-symbol-id='typedef_ferry_gemm_blocks'/>
    <var-decl name='typedef_ferry_event_kind' type-id='b944776f' mangled-name='typedef_ferry_event_kind' visibility='default' elf-symbol-id='typedef_ferry_event_kind'/>
    <var-decl name='typedef_ferry_event' type-id='71ba73aa' mangled-name='typedef_ferry_event' visibility='default' elf-symbol-id='typedef_ferry_event'/>
    <var-decl name='typedef_ferry_handle' type-id='5dab56d8' mangled-name='typedef_ferry_handle' visibility='default' elf-symbol-id='typedef_ferry_handle'/>
    <var-decl name='typedef_ferry_triggered' type-id='4139ada1' mangled-name='typedef_ferry_triggered' visibility='default' elf-symbol-id='typedef_ferry_triggered'/>
    <var-decl name='typedef_ferry_triggered_transfer' type-id='d2017d31' mangled-name='typedef_ferry_triggered_transfer' visibility='default' elf-symbol-id='typedef_ferry_triggered_transfer'/>
    <var-decl name='typedef_ferry_norm' type-id='e17a63f8' mangled-name='typedef_ferry_norm' visibility='default' elf-symbol-id='typedef_ferry_norm'/>
    <var-decl name='typedef_ferry_topology' type-id='1ca58d91' mangled-name='typedef_ferry_topology' visibility='default' elf-symbol-id='typedef_ferry_topology'/>
    <var-decl name='typedef_ferry_topology_options' type-id='a2a1887a' mangled-name='typedef_ferry_topology_options' visibility='default' elf-symbol-id='typedef_ferry_topology_options'/>
    <var-decl name='typedef_ferry_gpu_info' type-id='b97eae5b' mangled-name='typedef_ferry_gpu_info' visibility='default' elf-symbol-id='typedef_ferry_gpu_info'/>
    <var-decl name='typedef_ferry_link_kind' type-id='38cfd457' mangled-name='typedef_ferry_link_kind' visibility='default' elf-symbol-id='typedef_ferry_link_kind'/>
    <var-decl name='typedef_ferry_link_info' type-id='bc4de1b1' mangled-name='typedef_ferry_link_info' visibility='default' elf-symbol-id='typedef_ferry_link_info'/>
    <var-decl name='typedef_ferry_all_gather_fn' type-id='4d9eaef3' mangled-name='typedef_ferry_all_gather_fn' visibility='default' elf-symbol-id='typedef_ferry_all_gather_fn'/>
    <var-decl name='typedef_ferry_event_fn' type-id='d6fb0924' mangled-name='typedef_ferry_event_fn' visibility='default' elf-symbol-id='typedef_ferry_event_fn'/>
    <var-decl name='constant_FERRY_MAX_COUNT' type-id='6d8e93c2' mangled-name='constant_FERRY_MAX_COUNT' visibility='default' elf-symbol-id='constant_FERRY_MAX_COUNT'/>
    <var-decl name='constant_FERRY_MAX_RANKS' type-id='705e27ee' mangled-name='constant_FERRY_MAX_RANKS' visibility='default' elf-symbol-id='constant_FERRY_MAX_RANKS'/>
    <var-decl name='constant_FERRY_MAX_DIMENSION' type-id='7ddfbbd5' mangled-name='constant_FERRY_MAX_DIMENSION' visibility='default' elf-symbol-id='constant_FERRY_MAX_DIMENSION'/>
    <var-decl name='constant_FERRY_MAX_SIGNALS' type-id='b3c0c430' mangled-name='constant_FERRY_MAX_SIGNALS' visibility='default' elf-symbol-id='constant_FERRY_MAX_SIGNALS'/>
    <var-decl name='constant_FERRY_MAX_PAIRS' type-id='8919e850' mangled-name='constant_FERRY_MAX_PAIRS' visibility='default' elf-symbol-id='constant_FERRY_MAX_PAIRS'/>
    <var-decl name='constant_FERRY_DEVICE_BY_RANK' type-id='53cc7d6d' mangled-name='constant_FERRY_DEVICE_BY_RANK' visibility='default' elf-symbol-id='constant_FERRY_DEVICE_BY_RANK'/>
    <var-decl name='constant_FERRY_HANDLE_LAYOUT' type-id='9f629ed1' mangled-name='constant_FERRY_HANDLE_LAYOUT' visibility='default' elf-symbol-id='constant_FERRY_HANDLE_LAYOUT'/>
    <var-decl name='constant_FERRY_MAX_GATES' type-id='17d2abc5' mangled-name='constant_FERRY_MAX_GATES' visibility='default' elf-symbol-id='constant_FERRY_MAX_GATES'/>
    <var-decl name='constant_FERRY_MAX_ARRIVALS' type-id='b115f6a1' mangled-name='constant_FERRY_MAX_ARRIVALS' visibility='default' elf-symbol-id='constant_FERRY_MAX_ARRIVALS'/>
    <var-decl name='constant_FERRY_MAX_TRANSFERS' type-id='5ea102a1' mangled-name='constant_FERRY_MAX_TRANSFERS' visibility='default' elf-symbol-id='constant_FERRY_MAX_TRANSFERS'/>
    <var-decl name='constant_FERRY_UNKNOWN' type-id='a411ed7a' mangled-name='constant_FERRY_UNKNOWN' visibility='default' elf-symbol-id='constant_FERRY_UNKNOWN'/>
    <function-type size-in-bits='64' id='403dbc71'>
      <return type-id='80f4b756'/>
    </function-type>
    <function-type size-in-bits='64' id='dd02c671'>
      <parameter type-id='0260227f'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='78c01427'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='0dea72b4'>
      <parameter type-id='b136f6d9'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='437e59b9'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='ae740c0f'>
      <parameter type-id='b136f6d9'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='78c01427'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='6fc0d580'>
      <parameter type-id='88cc7f36'/>
      <parameter type-id='1ec0e8a6'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='331cdae8'>
      <parameter type-id='355cac4a'/>
      <parameter type-id='80f4b756'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='ce4f4826'>
      <parameter type-id='355cac4a'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='b97eae5b'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='01d31391'>
      <parameter type-id='355cac4a'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='bc4de1b1'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='238c50fa'>
      <parameter type-id='355cac4a'/>
      <parameter type-id='4aafb922'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='c46bf922'>
      <parameter type-id='d52baca9'/>
      <parameter type-id='d39e1d61'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='145b86c0'>
      <parameter type-id='4d1dec1b'/>
      <parameter type-id='7be880fd'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='9938da10'>
      <parameter type-id='7fae2170'/>
      <parameter type-id='07ca3b94'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='9e9f951b'>
      <parameter type-id='b51a440b'/>
      <parameter type-id='c4085324'/>
      <parameter type-id='2475d455'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='93d4f50a'>
      <parameter type-id='b51a440b'/>
      <parameter type-id='2475d455'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='c9a2a2b8'>
      <parameter type-id='dcd26441'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='2475d455'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='80b67a24'>
      <parameter type-id='4139ada1'/>
      <parameter type-id='2475d455'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='d7272213'>
      <parameter type-id='617562b6'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='d288f9c0'>
      <parameter type-id='617562b6'/>
      <parameter type-id='0260227f'/>
      <parameter type-id='759b4742'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='35127821'>
      <parameter type-id='617562b6'/>
      <parameter type-id='0260227f'/>
      <parameter type-id='2475d455'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='bbc21fb6'>
      <parameter type-id='617562b6'/>
      <parameter type-id='b136f6d9'/>
      <parameter type-id='759b4742'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='6e7d777f'>
      <parameter type-id='617562b6'/>
      <parameter type-id='b136f6d9'/>
      <parameter type-id='2475d455'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='0122c3f3'>
      <parameter type-id='617562b6'/>
      <parameter type-id='46dfba82'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='38cc31d1'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='4db1dcfc'>
      <parameter type-id='617562b6'/>
      <parameter type-id='97159abe'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='63e171df'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='7816550a'>
      <parameter type-id='617562b6'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='39593ff3'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='97d6c77c'>
      <parameter type-id='617562b6'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='0a341471'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='8c5fa759'>
      <parameter type-id='617562b6'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='8c5fa75a'>
      <parameter type-id='617562b6'/>
      <parameter type-id='8f92235e'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='9b7d6765'>
      <parameter type-id='617562b6'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='1203138c'/>
      <parameter type-id='5dab56d8'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='2e5304bc'>
      <parameter type-id='617562b6'/>
      <parameter type-id='d6fb0924'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='2c6afe67'>
      <parameter type-id='617562b6'/>
      <parameter type-id='2475d455'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='f21273ba'>
      <parameter type-id='617562b6'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='63e171df'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='2e9424dd'>
      <parameter type-id='617562b6'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='2475d455'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='209a60cd'>
      <parameter type-id='cf728b1d'/>
      <parameter type-id='7d3cd834'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='5e6e6587'>
      <parameter type-id='9da381c4'/>
      <parameter type-id='d3bd7f41'/>
      <return type-id='7c4983df'/>
    </function-type>
    <function-type size-in-bits='64' id='276427e1'>
      <return type-id='3ff5601b'/>
    </function-type>
    <function-type size-in-bits='64' id='0f2b6816'>
      <parameter type-id='9da381c4'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='3ff5601b'/>
      <parameter type-id='cb785ebf'/>
      <return type-id='9da381c4'/>
    </function-type>
    <function-type size-in-bits='64' id='ce1aacf3'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='b61c7f4c'>
      <parameter type-id='b51a440b'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='6561a806'>
      <parameter type-id='dcd26441'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='023798fa'>
      <parameter type-id='1ca58d91'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='6c187246'>
      <parameter type-id='4139ada1'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='4b3b215f'>
      <parameter type-id='617562b6'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='e3e08426'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='052e2ecf'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
</abi-corpus>
