"""From one step of a cell to kernels for its whole time loop. It knows no cell by name.

Read it in this order:

    graph       what a step becomes
    trace       runs the step on stand-ins (`symbol`), and `simplify` tidies the result
    derive      the backward pass, from one table of rules
    schedule    which operations share a loop
    cpu, cuda   the code
"""
