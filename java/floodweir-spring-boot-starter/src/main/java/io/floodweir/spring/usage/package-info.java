/** What the caller of the current request has used. */
package io.floodweir.spring.usage;
