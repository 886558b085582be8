"""The optimum of a model file, according to each solver's own reader."""


def highs(path):
    import highspy

    solver = highspy.Highs()
    solver.silent()
    assert solver.readModel(path) != highspy.HighsStatus.kError
    solver.setOptionValue("mip_rel_gap", 1e-7)
    solver.run()
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return solver.getObjectiveValue()


def gurobi(path):
    import gurobipy

    with gurobipy.Env(params={"OutputFlag": 0, "MIPGap": 1e-7}) as env, gurobipy.read(path, env) as model:
        model.optimize()
        return model.ObjVal


def cplex(path):
    import cplex

    with cplex.Cplex() as model:
        model.read(path)
        model.parameters.mip.tolerances.mipgap.set(1e-7)
        model.solve()
        return model.solution.get_objective_value()


def scip(path):
    import pyscipopt

    model = pyscipopt.Model()
    model.hideOutput()
    model.readProblem(path)
    model.setParam("limits/absgap", 1e-6)
    if any(row.isNonlinear() for row in model.getConss()):
        model.setParam("limits/nodes", 20)  # it finds a QP's optimum at once, and may never prove it
    model.optimize()
    return model.getObjVal()


def optimum(solver, path):
    return {"highs": highs, "gurobi": gurobi, "cplex": cplex, "scip": scip}[solver](str(path))
