ferry_add_test(plan_test SOURCES checker_test.cpp cost_model_test.cpp planner_test.cpp LINK ferry_plan)
