package io.floodweir.spring.servlet;

import jakarta.servlet.http.HttpServletRequest;
import java.util.function.Predicate;

/** Knows which requests post a password to a login. */
interface Logins extends Predicate<HttpServletRequest> {}
